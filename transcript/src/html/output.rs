//! What a call gave: text, tables, pictures, an exception, and a cell's own HTML.

use dashr_sdk::kernels::{Raised, Rich, Table};
use dashr_sdk::message::Image;

use super::{block, details, escape};
use crate::export::{encoded, missing};
use crate::{CallOutcome, Piece};

/// Comes before a cell's HTML. The frame's sandbox stops scripts, and this policy all loading.
const FRAME_START: &str = "<!doctype html><meta http-equiv=\"Content-Security-Policy\" \
    content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\
    <meta http-equiv=\"X-DNS-Prefetch-Control\" content=\"off\">\
    <base target=\"_blank\"><style>body{margin:12px;font:14px/1.5 system-ui,sans-serif}</style>";

/// With these a browser connects ahead to a host, whatever the policy says.
const CONNECTING_TAGS: [&str; 5] = ["embed", "frame", "iframe", "link", "object"];

pub fn of(outcome: &CallOutcome) -> String {
    let piece = |piece| match piece {
        Piece::Text(text) => {
            let lines: Vec<_> = text.lines().filter(|it| !outcome.names_a_picture(it)).collect();
            if lines.is_empty() { String::new() } else { block("", &lines.join("\n")) }
        }
        Piece::Value(Rich { table: Some(it), .. }) => table(it),
        // The same origin lets the live page measure it, and is safe as long as no script runs.
        Piece::Value(Rich { html: Some(html), .. }) => format!(
            "<iframe title=\"A cell's HTML\" sandbox=\"allow-same-origin\" srcdoc=\"{}\"></iframe>",
            escape(&format!("{FRAME_START}{}", unconnected(html)))
        ),
        Piece::Value(Rich { text, .. }) => block("", text),
        Piece::Raised(it) => raised(it),
    };
    let pieces = outcome.pieces().into_iter().map(piece);
    let shown: String = pieces.chain(outcome.images.iter().map(picture)).collect();
    format!("<div class=\"output\">{shown}</div>")
}

/// The HTML with each of the connecting tags renamed to one that means nothing.
fn unconnected(html: &str) -> String {
    let mut safe = String::with_capacity(html.len());
    for piece in html.split_inclusive('<') {
        let is_named =
            |tag: &&str| piece.get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag));
        if safe.ends_with('<') && CONNECTING_TAGS.iter().any(is_named) {
            safe += "no-";
        }
        safe += piece;
    }
    safe
}

pub fn picture(image: &Image) -> String {
    let Some(data) = encoded(image) else {
        return format!("<p class=\"remark\">{}</p>", escape(&missing(image)));
    };
    let (kind, width, height) = (escape(&image.media_type), image.width, image.height);
    format!(
        "<img alt=\"A picture\" width=\"{width}\" height=\"{height}\" src=\"data:{kind};base64,{data}\">"
    )
}

fn raised(Raised { name, message, traceback, .. }: &Raised) -> String {
    let message = escape(&dashr_sdk::text::headline(message, 300));
    let summary = format!("<strong>{}</strong> <span>{message}</span>", escape(name));
    details("raised", false, &summary, &block("", traceback))
}

fn table(Table { columns, rows, shape: (length, width), .. }: &Table) -> String {
    let is_numeric = |at: usize| {
        let mut cells = rows.iter().filter_map(|row| row.get(at));
        cells.all(|cell| cell.parse::<f64>().is_ok())
    };
    let classes: Vec<_> = (0..columns.len())
        .map(|at| if is_numeric(at) { " class=\"numeric\"" } else { "" })
        .collect();
    let line = |tag: &str, cells: &[String]| {
        let cell =
            |(text, class): (&String, &&str)| format!("<{tag}{class}>{}</{tag}>", escape(text));
        match cells {
            [] => format!("<tr><td class=\"gap\" colspan=\"{}\">⋯</td></tr>", columns.len()),
            _ => format!("<tr>{}</tr>", cells.iter().zip(&classes).map(cell).collect::<String>()),
        }
    };
    let (head, body) = (line("th", columns), rows.iter().map(|it| line("td", it)));
    let (body, length) = (body.collect::<String>(), grouped(*length));
    format!(
        "<figure><div class=\"table\"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>\
         <figcaption>{length} × {width}</figcaption></figure>"
    )
}

/// Such as `1,204,331`.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
