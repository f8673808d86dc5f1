//! Parts as HTML, for the live page and for the export alike.

mod output;
mod text;

use dashr_sdk::checkpoints::{Change, ChangeKind, Changed};

pub use self::text::{block, escape, markdown};
use crate::{Nested, Part, Parts, Run, counted, hunks};

/// The style sheet of all that is made here.
pub const STYLE: &str = include_str!("notebook.css");
/// A longer list of calls or files starts folded.
const OPEN_ENTRIES: usize = 8;

/// A part, with at most so many of a run's newest nested calls.
pub fn part(part: &Part, max_nested: usize) -> String {
    match part {
        Part::Request { text, images } => {
            let pictures: String = images.iter().map(output::picture).collect();
            format!("<div class=\"request\">{}{pictures}</div>", escape(text))
        }
        Part::Answer(text) => format!("<div class=\"answer\">{}</div>", markdown(text)),
        Part::Remark(text) => format!("<p class=\"remark\">{}</p>", escape(text)),
        Part::Aside { label, text } => details("aside", false, &escape(label), &block("", text)),
        Part::Compacted(text) => {
            details("aside compacted", false, Parts::COMPACTED, &block("", text))
        }
        Part::Changed(changed) => changes(changed),
        Part::Run(it) => run(it, max_nested),
    }
}

/// One file that differs, with its diff if there is one.
pub fn file(change: &Change, is_open: bool) -> String {
    let tag = match change.kind {
        ChangeKind::Added => "<span class=\"tag\">new</span>",
        ChangeKind::Removed => "<span class=\"tag\">deleted</span>",
        _ => "",
    };
    let lines = change.lines.map(|(more, less)| format!("<ins>+{more}</ins><del>−{less}</del>"));
    let (path, lines) = (escape(&change.path), lines.unwrap_or_default());
    let summary = format!("<span class=\"title\">{path}</span>{tag}{lines}");
    match &change.diff {
        Some(diff) => details("file", is_open, &summary, &block("diff", hunks(diff))),
        None => format!("<div class=\"file\">{summary}</div>"),
    }
}

fn changes(changed: &Changed) -> String {
    let count = changed.changes.len() + changed.more;
    let is_open = count <= OPEN_ENTRIES;
    let files: String = changed.changes.iter().map(|it| file(it, is_open)).collect();
    let when = if changed.call_id.is_none() { " in this turn" } else { "" };
    let summary = format!("{} changed{when}", counted(count, "file"));
    details("aside changed", is_open, &summary, &files)
}

fn run(run: &Run, max_nested: usize) -> String {
    let (language, source) = run.source();
    let mut body = block(language, if language == "diff" { hunks(&source) } else { &source });
    if !run.nested.is_empty() {
        body += &calls(&run.nested, max_nested);
    }
    body.extend(run.outcome.as_ref().map(output::of));
    let state = match &run.outcome {
        None => "running",
        Some(outcome) if outcome.is_error => "failed",
        Some(_) => "done",
    };
    let whose = if run.call.is_users { " users" } else { "" };
    let took = match run.times.1.saturating_sub(run.times.0) {
        _ if run.outcome.is_none() => String::new(),
        ..100 => String::new(),
        time @ ..60_000 => format!("{:.1} s", time as f64 / 1000.0),
        time => format!("{} min {} s", time / 60_000, time % 60_000 / 1000),
    };
    let title = escape(&run.call.title());
    let summary = format!("<span class=\"title\">{title}</span><span class=\"took\">{took}</span>");
    // The title of a call that is no program says about as much as its arguments.
    let is_open = language != "json" || state == "failed";
    details(&format!("run {state}{whose}"), is_open, &summary, &body)
}

fn calls(nested: &[Nested], limit: usize) -> String {
    let left_out = nested.len().saturating_sub(limit);
    let mut entries = match left_out {
        0 => String::new(),
        _ => format!("<li class=\"remark\">{left_out} earlier calls are in the export.</li>"),
    };
    for it in &nested[left_out..] {
        let class = if it.failure.is_some() { " class=\"failed\"" } else { "" };
        let diffs: String = it.changes.iter().map(|it| block("diff", hunks(&it.diff))).collect();
        entries += &format!("<li><span{class}>{}</span>{diffs}</li>", escape(&it.title()));
    }
    let summary = counted(nested.len(), "call");
    details("calls", nested.len() <= OPEN_ENTRIES, &summary, &format!("<ul>{entries}</ul>"))
}

/// The summary and the body are HTML.
fn details(class: &str, is_open: bool, summary: &str, body: &str) -> String {
    let open = if is_open { " open" } else { "" };
    format!("<details class=\"{class}\"{open}><summary>{summary}</summary>{body}</details>")
}
