//! The export as a Jupyter notebook, in nbformat 4.5.

use dashr_sdk::text::inert;
use serde_json::{Value, json};

use super::document::{Document, Part, Run, encoded, missing};
use super::markdown;

pub fn render(documents: &[Document]) -> serde_json::Result<String> {
    let (mut cells, mut count) = (Vec::new(), 0);
    for (index, document) in documents.iter().enumerate() {
        cells.push(prose(&markdown::heading(document)));
        for part in &document.parts {
            match part {
                // A child had a namespace of its own, so its cells must not run in this one.
                Part::Run(run) if index == 0 && run.call.code().is_some() => {
                    count += 1;
                    cells.extend([prose(&markdown::title(run)), code(run, count)]);
                    cells.extend(markdown::nested(run).map(|calls| prose(&calls)));
                }
                _ => cells.push(prose(&markdown::part(part))),
            }
        }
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

fn prose(text: &str) -> Value {
    json!({ "cell_type": "markdown", "metadata": {}, "source": lines(&inert(text)) })
}

fn code(run: &Run, count: usize) -> Value {
    let mut outputs = Vec::new();
    if let Some(outcome) = &run.outcome {
        let name = if outcome.is_error { "stderr" } else { "stdout" };
        let text = lines(&inert(&outcome.text));
        outputs.push(json!({ "output_type": "stream", "name": name, "text": text }));
        outputs.extend(outcome.images.iter().map(|image| {
            let data = match encoded(image) {
                Some(bytes) => json!({ &image.media_type: bytes }),
                None => json!({ "text/plain": missing(image) }),
            };
            json!({ "output_type": "display_data", "data": data, "metadata": {} })
        }));
    }
    json!({
        "cell_type": "code",
        "execution_count": count,
        "metadata": {},
        "outputs": outputs,
        "source": lines(run.call.code().unwrap_or_default()),
    })
}

fn lines(text: &str) -> Value {
    text.split_inclusive('\n').collect()
}
