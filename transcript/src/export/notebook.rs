//! The export as a Jupyter notebook, in nbformat 4.5.

use dashr_sdk::kernels::{Raised, Rich};
use dashr_sdk::text::inert;
use serde_json::{Value, json};

use super::document::{Document, encoded, missing};
use super::markdown;
use crate::{CallOutcome, Piece};
use crate::{Part, Run};

pub fn render(documents: &[Document]) -> serde_json::Result<String> {
    let (mut cells, mut runs) = (Vec::new(), Vec::<&Run>::new());
    for (index, document) in documents.iter().enumerate() {
        cells.push(prose(&markdown::heading(document)));
        for part in &document.parts {
            match part {
                // A child had a namespace of its own, so its cells must not run in this one.
                Part::Run(run) if index == 0 && is_python(run) => {
                    runs.push(run);
                    cells.extend([prose(&markdown::title(run)), code(run, runs.len())]);
                    cells.extend(markdown::nested(run).map(|calls| prose(&calls)));
                }
                _ => cells.push(prose(&markdown::part(part))),
            }
        }
    }
    if let Some(preamble) = preamble(&runs) {
        cells.insert(1, preamble);
    }
    for (index, cell) in cells.iter_mut().enumerate() {
        cell["id"] = format!("cell-{index}").into();
    }
    let metadata = json!({
        "kernelspec": { "display_name": "Python 3", "language": "python", "name": "python3" },
        "language_info": { "name": "python" },
    });
    let notebook =
        json!({ "cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5 });
    Ok(serde_json::to_string_pretty(&notebook)? + "\n")
}

fn is_python(run: &Run) -> bool {
    run.call.code().is_some() && run.call.caption.language == "python"
}

fn prose(text: &str) -> Value {
    json!({ "cell_type": "markdown", "metadata": {}, "source": lines(&inert(text)) })
}

/// What DASHR's kernel has and plain IPython lacks, if a cell may need it.
fn preamble(runs: &[&Run]) -> Option<Value> {
    let lines = || runs.iter().flat_map(|run| run.call.code().unwrap_or_default().lines());
    let mut parts = Vec::new();
    if lines().any(|line| line.contains("asyncio")) {
        parts.push("import asyncio\n");
    }
    if runs.iter().any(|run| may_return(run.call.code().unwrap_or_default())) {
        parts.push(include_str!("returning.py"));
    }
    let metadata = json!({ "jupyter": { "source_hidden": true } });
    (!parts.is_empty()).then(|| cell(parts.concat().trim_end(), None, metadata, Vec::new()))
}

/// Whether a `return` stands in some statement that is not a definition.
fn may_return(code: &str) -> bool {
    let mut is_in_definition = false;
    code.lines().any(|line| {
        if line.starts_with(|it: char| it.is_alphabetic()) {
            is_in_definition =
                ["def ", "async def ", "class "].iter().any(|it| line.starts_with(it));
        }
        !is_in_definition && line.split(|it: char| !it.is_alphanumeric()).any(|it| it == "return")
    })
}

fn code(run: &Run, count: usize) -> Value {
    let raised = run.outcome.as_ref().and_then(|it| it.displayed.as_ref()?.raised.as_ref());
    // A cell that was stopped from outside might never end.
    let tags: &[&str] = match (&run.outcome, raised.map(|it| it.name.as_str())) {
        (Some(outcome), _) if !outcome.is_error => &[],
        (_, Some("KeyboardInterrupt" | "CancelledError") | None) => &["skip-execution"],
        _ => &["raises-exception"],
    };
    let metadata = if tags.is_empty() { json!({}) } else { json!({ "tags": tags }) };
    let outputs = run.outcome.iter().flat_map(outputs).collect();
    cell(run.call.code().unwrap_or_default(), Some(count), metadata, outputs)
}

fn cell(source: &str, count: Option<usize>, metadata: Value, outputs: Vec<Value>) -> Value {
    json!({
        "cell_type": "code",
        "execution_count": count,
        "metadata": metadata,
        "outputs": outputs,
        "source": lines(source),
    })
}

fn outputs(outcome: &CallOutcome) -> Vec<Value> {
    let display = |data| json!({ "output_type": "display_data", "data": data, "metadata": {} });
    let output = |piece| match piece {
        Piece::Text(text) => {
            let kept = text.lines().filter(|line| !outcome.names_a_picture(line));
            let text: String = kept.flat_map(|line| [line, "\n"]).collect();
            let name =
                if outcome.is_error && outcome.displayed.is_none() { "stderr" } else { "stdout" };
            let stream =
                json!({ "output_type": "stream", "name": name, "text": lines(&inert(&text)) });
            (!text.is_empty()).then_some(stream)
        }
        Piece::Value(Rich { text, html, .. }) => {
            let mut data = json!({ "text/plain": lines(&inert(text)) });
            html.iter().for_each(|html| data["text/html"] = lines(html));
            Some(display(data))
        }
        Piece::Raised(Raised { name, message, traceback, .. }) => Some(json!({
            "output_type": "error",
            "ename": inert(name),
            "evalue": inert(message),
            "traceback": inert(traceback).lines().collect::<Vec<_>>(),
        })),
    };
    let pictures = outcome.images.iter().map(|image| match encoded(image) {
        Some(bytes) => display(json!({ &image.media_type: bytes })),
        None => display(json!({ "text/plain": missing(image) })),
    });
    outcome.pieces().into_iter().filter_map(output).chain(pictures).collect()
}

fn lines(text: &str) -> Value {
    text.split_inclusive('\n').collect()
}
