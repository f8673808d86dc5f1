//! Prose, code and diffs. Whatever goes in stays text.

use dashr_sdk::text::inert;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::highlight::{Token, tokens};

/// Code in its colours.
pub fn block(language: &str, code: &str) -> String {
    let code = code.trim_end_matches('\n');
    if language == "diff" {
        return diff(code);
    }
    let span = |(token, text): (Token, &str)| {
        let class = match token {
            Token::Plain => return escape(text),
            Token::Keyword => "keyword",
            Token::Text => "text",
            Token::Number => "number",
            Token::Comment => "comment",
        };
        format!("<span class=\"{class}\">{}</span>", escape(text))
    };
    let spans: String = tokens(language, code).into_iter().map(span).collect();
    format!("<pre><code>{spans}</code></pre>")
}

/// Each line has its number in the new file, once a hunk's heading has told that.
fn diff(diff: &str) -> String {
    let (mut spans, mut next) = (String::new(), None::<u64>);
    for line in diff.lines() {
        let (class, number) = match line.chars().next() {
            Some('@') => {
                let new = line.split_once('+').and_then(|(_, it)| it.split([',', ' ']).next());
                next = new.and_then(|it| it.parse().ok());
                ("hunk", None)
            }
            Some('-') => ("removed", None),
            Some('+') => ("added", next),
            Some(' ') | None => ("kept", next),
            _ => ("comment", None),
        };
        next = number.map(|it| it.saturating_add(1)).or(next);
        let number = number.map(|it| format!(" data-line=\"{it}\"")).unwrap_or_default();
        spans += &format!("<span class=\"{class}\"{number}>{}\n</span>", escape(line));
    }
    format!("<pre class=\"diff\"><code>{spans}</code></pre>")
}

/// Markdown whose HTML is shown as text, and whose links lead only to the web.
pub fn markdown(text: &str) -> String {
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

pub fn escape(text: &str) -> String {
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
