//! The export as one page. It has no script and fetches nothing, and its policy forbids both.

use dashr_sdk::text::inert;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::document::{Document, Part, Run, encoded, missing};
use crate::highlight::{Token, tokens};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
/// Longer output, and longer lists of calls, start folded.
const OPEN_LINES: usize = 20;

pub fn render(documents: &[Document]) -> String {
    let title = escape(&documents.first().map(Document::title).unwrap_or_default());
    let sections: String = documents.iter().map(|it| section(it, documents)).collect();
    format!(
        "<!doctype html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n{sections}</body>\n</html>\n"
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
    let parts: String = document.parts.iter().map(|it| part(it) + "\n").collect();
    let (id, title) = (escape(id), escape(&document.title()));
    format!(
        "<section id=\"{id}\">\n<h1>{title}</h1>\n<dl>{facts}</dl>\n<nav>{links}</nav>\n{parts}</section>\n"
    )
}

fn part(part: &Part) -> String {
    match part {
        Part::Request(text) => format!("<div class=\"request\">{}</div>", escape(text)),
        Part::Answer(text) => format!("<div class=\"answer\">{}</div>", markdown(text)),
        Part::Remark(text) => format!("<p class=\"remark\">{}</p>", escape(text)),
        Part::Aside { label, text } => details("aside", false, label, &block("", text)),
        Part::Diff(diff) => block("diff", diff),
        Part::Run(run) => call(run),
    }
}

fn call(run: &Run) -> String {
    let (language, source) = run.source();
    let mut body = block(language, &source);
    if !run.nested.is_empty() {
        let entries = run.nested.iter().map(|nested| {
            let class = if nested.failure.is_some() { " class=\"failed\"" } else { "" };
            let diff: String = nested.changes.iter().map(|it| block("diff", &it.diff)).collect();
            format!("<li><span{class}>{}</span>{diff}</li>", escape(&nested.title()))
        });
        let (count, list) = (run.nested.len(), format!("<ul>{}</ul>", entries.collect::<String>()));
        body += &details("calls", count <= OPEN_LINES, &format!("Calls ({count})"), &list);
    }
    if let Some(outcome) = &run.outcome {
        let (class, label) =
            if outcome.is_error { ("failed", "Error") } else { ("output", "Output") };
        let is_short = outcome.text.lines().count() <= OPEN_LINES;
        body += &details(class, is_short, label, &block("", &outcome.text));
        for image in &outcome.images {
            let Some(data) = encoded(image) else {
                body += &part(&Part::Remark(missing(image)));
                continue;
            };
            let kind = escape(&image.media_type);
            body += &format!("<img alt=\"Output of the call\" src=\"data:{kind};base64,{data}\">");
        }
    }
    details("run", true, &run.call.title(), &body)
}

fn details(class: &str, is_open: bool, summary: &str, body: &str) -> String {
    let (open, summary) = (if is_open { " open" } else { "" }, escape(summary));
    format!("<details class=\"{class}\"{open}><summary>{summary}</summary>{body}</details>")
}

fn block(language: &str, code: &str) -> String {
    let span = |class: &str, text: &str| match class {
        "" => escape(text),
        _ => format!("<span class=\"{class}\">{}</span>", escape(text)),
    };
    let code = code.trim_end_matches('\n');
    let spans: String = if language == "diff" {
        let class = |line: &str| match line.chars().next() {
            Some('+') => "added",
            Some('-') => "removed",
            Some('@') => "comment",
            _ => "",
        };
        code.split_inclusive('\n').map(|line| span(class(line), line)).collect()
    } else {
        let class = |token| match token {
            Token::Plain => "",
            Token::Keyword => "keyword",
            Token::Text => "text",
            Token::Number => "number",
            Token::Comment => "comment",
        };
        tokens(language, code).into_iter().map(|(token, text)| span(class(token), text)).collect()
    };
    format!("<pre><code>{spans}</code></pre>")
}

/// Markdown whose HTML is shown as text, and whose links lead only to the web.
fn markdown(text: &str) -> String {
    let text = inert(text);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut code: Option<(String, String)> = None;
    let events = Parser::new_ext(&text, options).filter_map(|event| match (event, &mut code) {
        (Event::Start(Tag::CodeBlock(kind)), _) => {
            let language = if let CodeBlockKind::Fenced(it) = kind { it } else { "".into() };
            code = Some((language.into_string(), String::new()));
            None
        }
        (Event::Text(text), Some((_, code))) => {
            code.push_str(&text);
            None
        }
        (Event::End(TagEnd::CodeBlock), _) => {
            code.take().map(|(language, code)| Event::Html(block(&language, &code).into()))
        }
        (Event::Html(html) | Event::InlineHtml(html), _) => Some(Event::Text(html)),
        (Event::Start(Tag::Link { dest_url: url, .. } | Tag::Image { dest_url: url, .. }), _) => {
            let is_web = url.starts_with("https://") || url.starts_with("http://");
            let attribute = if is_web { "href" } else { "title" };
            Some(Event::InlineHtml(format!("<a {attribute}=\"{}\">", escape(&url)).into()))
        }
        (Event::End(TagEnd::Link | TagEnd::Image), _) => Some(Event::InlineHtml("</a>".into())),
        (event, _) => Some(event),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

fn escape(text: &str) -> String {
    inert(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_cannot_run_or_fetch_anything() {
        let cases = [
            ("a <b onclick=x>", "<p>a &lt;b onclick=x&gt;</p>\n"),
            ("<script>x</script>", "&lt;script&gt;x&lt;/script&gt;"),
            ("[a](javascript:x)", "<p><a title=\"javascript:x\">a</a></p>\n"),
            ("![a](https://a.test/\"x)", "<p><a href=\"https://a.test/&quot;x\">a</a></p>\n"),
            ("```\"><i>\n</pre>\n```", "<pre><code>&lt;/pre&gt;</code></pre>"),
        ];
        for (answer, expected) in cases {
            assert_eq!(markdown(answer), expected);
        }
    }
}
