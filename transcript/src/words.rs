//! Numbers, times and lists, as every front end writes them.

use dashr_sdk::checkpoints::Changed;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Such as `1 line` or `3 lines`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `2 files changed: a.py (+1 -1), b.py (new, +9)`.
pub fn changed_files(Changed { changes, more, .. }: &Changed) -> String {
    const NAMED: usize = 12;
    let count = changes.len() + more;
    let mut names: Vec<_> = changes.iter().take(NAMED).map(ToString::to_string).collect();
    names.extend((count > NAMED).then(|| format!("and {} more", count - NAMED)));
    format!("{} changed: {}", counted(count, "file"), names.join(", "))
}

/// Such as `12.3k`.
pub fn rounded(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{}.{}k", count / 1000, count % 1000 / 100),
        _ => format!("{}.{}M", count / 1_000_000, count % 1_000_000 / 100_000),
    }
}

/// A moment, given in milliseconds since 1970, in the person's own time zone.
pub fn local_time(milliseconds: u64) -> String {
    let time = i64::try_from(milliseconds).ok().and_then(|it| Timestamp::from_millisecond(it).ok());
    time.unwrap_or_default()
        .to_zoned_datetime(TimeZone::system())
        .strftime("%b %d %H:%M")
        .to_string()
}
