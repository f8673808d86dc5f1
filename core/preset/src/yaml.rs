//! The one place that reads YAML, strictly and within limits.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use camino::Utf8Path;
use dashr_sdk::{Code, Error, Result};
use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Location, UserMessageFormatter};

use crate::origin::{Origin, Source};

const MAX_BYTES: usize = 1 << 20;
pub(crate) const MAX_DEPTH: usize = 64;
const ORDINARY_DEPTH: usize = 12;
const DEEP_STACK_BYTES: usize = 32 << 20;
/// Counted with aliases expanded, which is what stops an alias bomb.
const MAX_NODES: usize = 20_000;

/// The text of a file of at most 1 MiB, in UTF-8 or as its byte order mark says.
pub fn read(path: &Utf8Path) -> Result<String> {
    let mistake = |problem: String| Origin::named(path.as_str()).error(problem);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| mistake(format!("it cannot be read: {error}")))?;
    if bytes.len() > MAX_BYTES {
        return Err(mistake("it is larger than the limit of 1 MiB".into()));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
        return Err(mistake(format!("line {line} is not UTF-8; save the file as UTF-8")));
    }
    Ok(text.into_owned())
}

/// Reads a document. `name` is what an error calls it.
///
/// ```
/// let error = dashr_preset::yaml::parse::<Vec<u8>>("sizes.yml", "- 1\n- many\n").unwrap_err();
/// assert!(error.message.starts_with("sizes.yml:2:3: "));
/// ```
pub fn parse<T: DeserializeOwned + Send>(name: &str, text: &str) -> Result<T> {
    parse_source(&source(name, text))
}

pub(crate) fn source(name: &str, text: &str) -> Arc<Source> {
    // YAML also ends a line at a lone carriage return, and a snippet has to count as it does.
    Arc::new(Source { name: name.into(), text: text.replace("\r\n", "\n").replace('\r', "\n") })
}

/// The parser's frames are large, so a document that turns out to be deep gets a stack of its own.
pub(crate) fn parse_source<T: DeserializeOwned + Send>(source: &Arc<Source>) -> Result<T> {
    let parse = |depth| parse_within(&source.text, depth);
    let parsed = match parse(ORDINARY_DEPTH) {
        Err(error) if matches!(error.budget_breach(), Some(BudgetBreach::Depth { .. })) => {
            std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().stack_size(DEEP_STACK_BYTES);
                let parsed = thread.spawn_scoped(scope, || parse(MAX_DEPTH))?.join();
                parsed.map_err(|_| Code::Panic.error("the YAML parser panicked"))
            })?
        }
        parsed => parsed,
    };
    parsed.map_err(|error| explain(source, &error))
}

fn parse_within<T: DeserializeOwned>(
    text: &str,
    depth: usize,
) -> Result<T, Box<serde_saphyr::Error>> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        reject_unsupported_tags: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: depth,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: 4 * MAX_BYTES,
        },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(Box::new)
}

pub(crate) fn origin(source: &Arc<Source>, location: Location) -> Origin {
    let position = (location.line() as usize, location.column() as usize);
    Origin { source: source.clone(), position: Some(position).filter(|(line, _)| *line > 0) }
}

fn explain(source: &Arc<Source>, error: &serde_saphyr::Error) -> Error {
    use serde_saphyr::MessageFormatter;

    let origin = origin(source, error.location().unwrap_or(Location::UNKNOWN));
    let line = origin.position.and_then(|(line, _)| source.text.lines().nth(line - 1));
    let problem = match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => {
            format!("it is nested deeper than the limit of {MAX_DEPTH} levels")
        }
        Some(_) => format!(
            "with its aliases expanded it is past the limit of {MAX_NODES} values or 4 MiB of text"
        ),
        None => UserMessageFormatter.format_message(error.original_error()).into_owned(),
    };
    let is_variable_in_flow =
        |line: &str| line.split_once("${").is_some_and(|(before, _)| before.contains(['[', '{']));
    if line.is_some_and(is_variable_in_flow) {
        return origin.error(format!("{problem}; inside [ ] or {{ }}, put a variable in quotes"));
    }
    // Text that is pasted from a web page brings these, and the parser may fail only lines later.
    let is_pasted = |line: &str| {
        line.split_once('\u{a0}')
            .is_some_and(|it| it.0.trim().is_empty() || it.0.ends_with([':', '-']))
    };
    if let Some(index) = source.text.lines().position(is_pasted) {
        let line = index + 1;
        return origin.error(format!("{problem}; make the no-break space in line {line} a space"));
    }
    origin.error(problem)
}
