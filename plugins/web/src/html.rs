//! HTML as Markdown, with links that can be fetched as they stand.

use std::collections::HashMap;

use dashr_sdk::prelude::*;
use htmd::element_handler::Handlers;
use htmd::node::Node;
use htmd::{Element, HtmlToMarkdown};
use url::Url;

/// The converter recurses, and parsing is quadratic in the depth. Browsers stop at this one too.
const MAX_DEPTH: usize = 512;
/// Sloppy pages leave many tags open, which the parser then closes.
const MAX_OPEN_TAGS: usize = 8 * MAX_DEPTH;
const STACK_BYTES: usize = 64 << 20;

const UNSEEN: [&str; 6] = ["script", "style", "noscript", "template", "svg", "iframe"];
/// The elements that need no end tag.
const UNCLOSED: [&str; 18] = [
    "area", "br", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta", "option", "p",
    "source", "td", "th", "tr", "wbr",
];

/// A page that is nested too deeply to convert is given as its source.
pub async fn to_markdown(html: String, url: Url) -> Result<String> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(move || drop(sender.send(convert(&html, url).unwrap_or(html))))?;
    receiver.await.map_err(|_| Code::Failed.error("its HTML could not be converted"))
}

fn convert(html: &str, url: Url) -> Option<String> {
    if opens_too_many_tags(html) {
        return None;
    }
    let tree = HtmlToMarkdown::new().html_to_tree(html).ok()?;
    if is_deeper_than(MAX_DEPTH, &tree.root()) {
        return None;
    }
    let base = tree.root().find(|node| node.tag_name() == Some("base"));
    let base = base.and_then(|node| url.join(&node.attr("href")?).ok()).unwrap_or(url);
    let link = move |handlers: &dyn Handlers, element: &Element| {
        let (mark, text, target) = match element.tag {
            "img" => ("!", attribute(element, "alt"), attribute(element, "src")),
            _ => {
                let text = handlers.walk_children_content(element.node, element.context);
                ("", text, attribute(element, "href"))
            }
        };
        let label = text.split_whitespace().collect::<Vec<_>>().join(" ");
        // An inline image or a script is of no use to a reader, and can be megabytes long.
        let is_useful = |it: &Url| !matches!(it.scheme(), "data" | "javascript");
        let has_target = !target.is_empty() && !target.starts_with('#') && !label.is_empty();
        let Some(target) = base.join(&target).ok().filter(|it| has_target && is_useful(it)) else {
            return Some(text.into());
        };
        let target = target.as_str().replace('(', "%28").replace(')', "%29");
        let space = |is_there| if is_there { " " } else { "" };
        let (before, after) = (space(text.starts_with(' ')), space(text.ends_with(' ')));
        Some(format!("{before}{mark}[{label}]({target}){after}").into())
    };
    let builder = HtmlToMarkdown::builder().skip_tags(UNSEEN.into());
    builder.add_handler(vec!["a", "img"], link).build().convert(&tree).ok()
}

fn attribute(element: &Element, name: &str) -> String {
    element.node.attr(name).map(|value| value.trim().to_owned()).unwrap_or_default()
}

fn is_deeper_than(depth: usize, node: &Node<'_>) -> bool {
    depth == 0 || node.children().iter().any(|child| is_deeper_than(depth - 1, &child))
}

/// A rough count that costs one pass, made before the parser is trusted with the page.
fn opens_too_many_tags(html: &str) -> bool {
    let (mut open, mut total) = (HashMap::<String, usize>::new(), 0);
    for tag in html.split('<').skip(1) {
        let (is_end, rest) = tag.strip_prefix('/').map_or((false, tag), |rest| (true, rest));
        let name = rest.split(|it: char| !it.is_ascii_alphanumeric()).next().unwrap_or_default();
        let name = name.to_ascii_lowercase();
        let is_drawing = matches!(&*name, "path" | "use" | "rect" | "circle" | "line" | "stop");
        if name.is_empty() || is_drawing || UNCLOSED.contains(&&*name) {
            continue;
        }
        let count = open.entry(name).or_default();
        match is_end {
            true if *count > 0 => (*count, total) = (*count - 1, total - 1),
            true => {}
            false => (*count, total) = (*count + 1, total + 1),
        }
        if total > MAX_OPEN_TAGS {
            return true;
        }
    }
    false
}
