//! The ordered part of a log that the model sees.

use std::ops::Range;

use dashr_sdk::sessions::Span;

/// The positions that a new node takes over: none at the end, or those of the span it replaces.
pub fn place<T>(
    nodes: &[T],
    seq_of: impl Fn(&T) -> u64,
    replaces: Option<Span>,
) -> Result<Range<usize>, String> {
    let Some(Span { start, end, .. }) = replaces else { return Ok(nodes.len()..nodes.len()) };
    let position = |seq| {
        let found = nodes.iter().position(|node| seq_of(node) == seq);
        found.ok_or_else(|| format!("it replaces event {seq}, which is not on the surface"))
    };
    let (first, last) = (position(start)?, position(end)?);
    if first > last {
        return Err(format!(
            "it replaces a span whose end, {end}, comes before its start, {start}"
        ));
    }
    Ok(first..last + 1)
}
