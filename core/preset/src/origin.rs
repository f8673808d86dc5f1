//! Where a value was written, and errors that point there.

use std::fmt;
use std::sync::Arc;

use dashr_sdk::text::{clip, inert, nearest};
use dashr_sdk::{Code, Error};
use serde_json::json;

/// How many characters of a long line are shown on each side of a mistake.
const SNIPPET_REACH: usize = 70;
const MOST_CANDIDATES_SHOWN: usize = 40;

/// The end of a sentence about an unknown name: the nearest valid one, else all of them.
///
/// ```
/// assert_eq!(dashr_preset::suggest("wbe", ["web", "bash"]), "did you mean `web`?");
/// assert_eq!(dashr_preset::suggest("x", ["web", "bash"]), "expected one of: web, bash");
/// ```
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match nearest(name, candidates.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if candidates.is_empty() => "none is expected here".into(),
        None if candidates.len() > MOST_CANDIDATES_SHOWN => {
            format!("expected one of: {}, …", candidates[..MOST_CANDIDATES_SHOWN].join(", "))
        }
        None => format!("expected one of: {}", candidates.join(", ")),
    }
}

/// A file, a flag or a session's record.
#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub source: Arc<Source>,
    /// The line and the column, from 1. A flag has none.
    pub position: Option<(usize, usize)>,
}

impl Origin {
    /// The origin of everything in a source that has no lines.
    pub fn named(name: impl Into<String>) -> Self {
        Self { source: Arc::new(Source { name: name.into(), text: String::new() }), position: None }
    }

    pub fn error(&self, problem: impl fmt::Display) -> Error {
        let column = self.position.map(|(_, column)| format!(":{column}")).unwrap_or_default();
        let (problem, snippet) = (clip(&problem.to_string(), 1500), self.snippet());
        let message = format!("{self}{column}: {problem}{}", snippet.unwrap_or_default());
        Code::Config.error(inert(&message)).with_data(json!({ "stage": "resolve" }))
    }

    fn snippet(&self) -> Option<String> {
        let (line, column) = self.position?;
        let text = self.source.text.lines().nth(line.checked_sub(1)?)?;
        let skipped = column.saturating_sub(SNIPPET_REACH);
        let shown: String = text.chars().skip(skipped).take(2 * SNIPPET_REACH).collect();
        let margin = " ".repeat(line.to_string().len());
        let indent = " ".repeat((column - skipped).saturating_sub(1));
        Some(format!("\n {line} | {}\n {margin} | {indent}^", shown.replace('\t', " ")))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some((line, _)) => write!(formatter, "{}:{line}", self.source.name),
            None => formatter.write_str(&self.source.name),
        }
    }
}
