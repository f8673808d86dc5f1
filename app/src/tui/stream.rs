//! Decides how much of a reply that is still arriving can go into the scrollback for good.
//!
//! Only the rest is parsed again at each frame, so a frame's cost does not grow with the reply.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::markdown::OPTIONS;

/// A list or a code block is given up in parts once it has this many lines.
const LONG_BLOCK_LINES: usize = 8;
/// Past this, any block is cut, even if that spoils its layout.
const MAX_OPEN_BYTES: usize = 8 * 1024;

/// The Markdown that has arrived and is not final yet.
#[derive(Default)]
pub struct Stream {
    open: String,
    /// Whether it goes on with the block that the last part ended in.
    continues: bool,
}

/// Markdown that can be rendered by itself.
#[derive(Debug, PartialEq)]
pub struct Part {
    pub markdown: String,
    /// Whether it follows the part before it with no gap.
    pub continues: bool,
}

impl Stream {
    pub fn push(&mut self, text: &str) {
        self.open.push_str(text);
    }

    /// What is not final yet.
    pub fn open(&self) -> Part {
        Part { markdown: self.open.clone(), continues: self.continues }
    }

    /// Takes the start that no later text can change.
    pub fn settle(&mut self) -> Option<Part> {
        // Half a line can pass for the start of a block, and turn out to be none.
        let whole = self.open.rfind('\n').map_or(0, |at| at + 1);
        let last = LastBlock::of(&self.open[..whole]);
        let is_long = self.open[..whole].lines().count() > LONG_BLOCK_LINES;
        match last {
            LastBlock { start, .. } if !self.open[..start].trim().is_empty() => {
                self.cut(start, "", false)
            }
            LastBlock { item: Some(item), start, .. } if is_long && item > start => {
                let is_tight = !self.open[..item].ends_with("\n\n");
                self.cut(item, "", is_tight)
            }
            LastBlock { code_line: Some(line), start, .. } if is_long => {
                let fence = self.open[start..].split_inclusive('\n').next()?.to_owned();
                (line > start + fence.len()).then(|| self.cut(line, &fence, true))?
            }
            _ if self.open.len() > MAX_OPEN_BYTES => {
                let end = self.open.rfind('\n').or_else(|| self.open.rfind(' '));
                self.cut(end.map_or(self.open.len(), |at| at + 1), "", true)
            }
            _ => None,
        }
    }

    fn cut(&mut self, at: usize, prefix: &str, continues: bool) -> Option<Part> {
        let rest = format!("{prefix}{}", self.open.split_off(at));
        let markdown = std::mem::replace(&mut self.open, rest);
        Some(Part { markdown, continues: std::mem::replace(&mut self.continues, continues) })
    }
}

/// The offsets of lines in a text's last block.
#[derive(Default)]
struct LastBlock {
    start: usize,
    /// Its last item, if it is a list.
    item: Option<usize>,
    /// Its last line of code that is not blank, if it is fenced.
    code_line: Option<usize>,
}

impl LastBlock {
    fn of(text: &str) -> Self {
        let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |it| it + 1);
        let (mut last, mut depth, mut is_fenced) = (Self::default(), 0, false);
        for (event, range) in Parser::new_ext(text, OPTIONS).into_offset_iter() {
            match &event {
                Event::Start(_) | Event::Rule if depth == 0 => {
                    last = Self { start: line_start(range.start), ..Self::default() };
                    is_fenced =
                        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))));
                }
                Event::Start(Tag::Item) if depth == 1 => last.item = Some(line_start(range.start)),
                Event::Text(_) if is_fenced => {
                    // A part that ended in a blank line would lose it.
                    let code = text[..range.end].trim_end();
                    let before = text[..line_start(code.len())].strip_suffix('\n');
                    let follows_code = before.is_some_and(|it| !it.ends_with('\n'));
                    last.code_line = follows_code.then(|| line_start(code.len()));
                }
                _ => {}
            }
            depth += i32::from(matches!(event, Event::Start(_)));
            depth -= i32::from(matches!(event, Event::End(_)));
        }
        last
    }
}

#[cfg(test)]
mod tests {
    use super::super::markdown::render;
    use super::*;

    fn shown(parts: &[Part]) -> String {
        let mut rows = Vec::new();
        for part in parts {
            if !part.continues && !rows.is_empty() {
                rows.push(String::new());
            }
            rows.extend(render(&part.markdown, 40).iter().map(ToString::to_string));
        }
        rows.join("\n")
    }

    #[test]
    fn a_reply_looks_the_same_however_it_arrives() {
        let list: String = (1..30).map(|n| format!("{n}. item 海 {n}\n")).collect();
        let code: String =
            (1..30).map(|n| format!("x = {n}\n{}", "\n".repeat(n % 3 / 2))).collect();
        let reply = format!(
            "# A\n\none\n#two\n\n{list}\n```py\n{code}```\n\n|a|b|\n|-|-|\n|c|d|\n\n---\nend"
        );
        let whole = shown(&[Part { markdown: reply.clone(), continues: false }]);
        for seed in 0..30 {
            let (mut random, mut stream) = (fastrand::Rng::with_seed(seed), Stream::default());
            let (mut parts, mut rest) = (Vec::new(), reply.as_str());
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.ceil_char_boundary(random.usize(1..20)));
                stream.push(piece);
                parts.extend(std::iter::from_fn(|| stream.settle()));
                assert!(stream.open.lines().count() < 20, "{}", stream.open);
                rest = after;
            }
            parts.push(stream.open());
            assert_eq!(shown(&parts), whole, "seed {seed}");
        }
    }

    #[test]
    fn an_endless_line_is_not_held_back() {
        let mut stream = Stream::default();
        stream.push(&"word ".repeat(MAX_OPEN_BYTES));
        assert!(stream.settle().is_some());
        assert_eq!(stream.open, "");
    }
}
