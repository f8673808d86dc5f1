//! The export as one page. It has no script and fetches nothing, and its policy forbids both.

use super::document::Document;
use crate::html::{STYLE, escape, part};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub fn render(documents: &[Document]) -> String {
    let title = escape(&documents.first().map(Document::title).unwrap_or_default());
    let sections: String = documents.iter().map(|it| section(it, documents)).collect();
    format!(
        "<!doctype html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body class=\"export notebook\">\n{sections}</body>\n</html>\n"
    )
}

fn section(document: &Document, all: &[Document]) -> String {
    let id = &document.header.id;
    let facts = document.facts().into_iter();
    let facts: String = facts
        .map(|(label, value)| format!("<dt>{label}</dt><dd>{}</dd>", escape(&value)))
        .collect();
    let children = all.iter().filter(|it| it.header.parent.as_ref() == Some(id));
    let links: String = children
        .map(|it| format!("<a href=\"#{}\">{}</a>", escape(&it.header.id), escape(&it.title())))
        .collect();
    let parts: String = document.parts.iter().map(|it| part(it, usize::MAX) + "\n").collect();
    let (id, title) = (escape(id), escape(&document.title()));
    format!(
        "<section id=\"{id}\">\n<h1>{title}</h1>\n<dl>{facts}</dl>\n<nav>{links}</nav>\n{parts}</section>\n"
    )
}
