//! Markdown as rows.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use super::text::{self, ACCENT, BOLD, DIM, PLAIN, Row, span};

pub const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

/// The rows of a text, none wider than `width`.
pub fn render(markdown: &str, width: usize) -> Vec<Row> {
    let mut writer = Writer { width, ..Writer::default() };
    Parser::new_ext(markdown, OPTIONS).for_each(|event| writer.event(event));
    writer.end_line();
    writer.rows
}

#[derive(Default)]
struct Writer {
    width: usize,
    rows: Vec<Row>,
    line: Row,
    styles: Vec<Style>,
    /// What each open quote or item puts before its next row, and before those after that.
    margins: Vec<(String, String)>,
    /// The next number of each open list, if it has numbers.
    lists: Vec<Option<u64>>,
    /// The target of each open link, and the span at which its text starts.
    links: Vec<(String, usize)>,
    /// The language and text of the open code block.
    code: Option<(String, String)>,
    table: Vec<Vec<Row>>,
    wants_gap: bool,
}

impl Writer {
    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &mut self.code
            {
                Some((_, code)) => code.push_str(&text),
                None => self.write(&text, PLAIN),
            },
            Event::Code(text) => self.write(&text, ACCENT),
            // Models break lines where they mean to, as in a chat.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(done) => self.write(if done { "[x] " } else { "[ ] " }, DIM),
            Event::Rule => {
                self.end_line();
                self.write(&"─".repeat(self.room().min(24)), DIM);
                self.end_block();
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => self.styles.push(BOLD),
            Tag::Emphasis => self.styles.push(PLAIN.italic()),
            Tag::Strikethrough => self.styles.push(PLAIN.crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.line.spans.len()));
                self.styles.push(PLAIN.underlined());
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.start_code(info.split([' ', ',']).next().unwrap_or_default());
            }
            Tag::CodeBlock(CodeBlockKind::Indented) | Tag::HtmlBlock => self.start_code(""),
            Tag::BlockQuote(_) => self.indent("│ ".into(), "│ ".into()),
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let mark = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".into(),
                };
                let indent = " ".repeat(mark.chars().count());
                self.indent(mark, indent);
            }
            Tag::Paragraph | Tag::Table(_) => self.end_line(),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough => drop(self.styles.pop()),
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                let Some((url, start)) = self.links.pop() else { return };
                let label: String = self.line.iter().skip(start).map(|it| &*it.content).collect();
                if label != url {
                    self.write(&format!(" ({url})"), DIM);
                }
            }
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_block();
            }
            TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                let lines = text::code(&language, &code);
                if self.margins.is_empty() {
                    // The terminal wraps a long line, so that it is still one line when it is copied.
                    self.gap();
                    self.rows.extend(text::marked("  ", PLAIN, &lines, usize::MAX));
                } else {
                    self.put(&text::marked("  ", PLAIN, &lines, self.room()));
                }
                self.end_block();
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::TableCell => {
                if self.table.is_empty() {
                    self.table.push(Vec::new());
                }
                if let Some(cells) = self.table.last_mut() {
                    cells.push(std::mem::take(&mut self.line));
                }
            }
            TagEnd::TableHead => {
                self.styles.pop();
                self.table.push(Vec::new());
            }
            TagEnd::TableRow => self.table.push(Vec::new()),
            TagEnd::Table => {
                let cells = std::mem::take(&mut self.table);
                self.put(&table(&cells, self.room()));
                self.end_block();
            }
            TagEnd::Paragraph => self.end_block(),
            _ => {}
        }
    }

    fn start_code(&mut self, language: &str) {
        self.end_line();
        self.code = Some((language.to_owned(), String::new()));
    }

    fn indent(&mut self, first: String, rest: String) {
        self.end_line();
        self.gap();
        self.margins.push((first, rest));
    }

    fn write(&mut self, text: &str, style: Style) {
        let outer = self.styles.iter().fold(PLAIN, |outer, inner| outer.patch(*inner));
        self.line.push_span(span(text, outer.patch(style)));
    }

    fn end_line(&mut self) {
        if !self.line.spans.is_empty() {
            let line = std::mem::take(&mut self.line);
            self.put(&[line]);
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }

    fn gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            let margin = self.margin();
            self.rows.push(Span::styled(margin.trim_end().to_owned(), DIM).into());
        }
    }

    fn put(&mut self, lines: &[Row]) {
        self.gap();
        let room = self.room();
        for mut row in lines.iter().flat_map(|line| text::wrap(line, room)) {
            row.spans.insert(0, Span::styled(self.margin(), DIM));
            self.rows.push(row);
        }
    }

    /// The margin of the next row. Deep nesting keeps only its innermost part.
    fn margin(&mut self) -> String {
        let next = |(first, rest): &mut (String, String)| std::mem::replace(first, rest.clone());
        let margin: String = self.margins.iter_mut().map(next).collect();
        margin.chars().skip(margin.chars().count().saturating_sub(self.width / 2)).collect()
    }

    fn room(&self) -> usize {
        let margin: usize = self.margins.iter().map(|(_, rest)| rest.chars().count()).sum();
        self.width - margin.min(self.width / 2)
    }
}

/// A table whose widest columns are wrapped until it fits.
fn table(cells: &[Vec<Row>], width: usize) -> Vec<Row> {
    const GAP: usize = 2;
    const NARROWEST: usize = 4;
    let columns = cells.first().map_or(0, Vec::len);
    let widest = |at| cells.iter().filter_map(|row| row.get(at)).map(text::width).max();
    let mut widths: Vec<_> = (0..columns).map(|at| widest(at).unwrap_or(0).min(width)).collect();
    while widths.iter().map(|it| it + GAP).sum::<usize>() > width + GAP {
        let Some(widest) = widths.iter_mut().filter(|it| **it > NARROWEST).max() else { break };
        *widest -= 1;
    }
    let mut rows = Vec::new();
    for (index, cells) in cells.iter().enumerate() {
        let wrapped: Vec<_> =
            cells.iter().zip(&widths).map(|(it, width)| text::wrap(it, *width)).collect();
        for depth in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let (mut row, mut padding) = (Row::default(), 0);
            for (cell, width) in wrapped.iter().zip(&widths) {
                let part = cell.get(depth).cloned().unwrap_or_default();
                row.push_span(" ".repeat(padding));
                padding = width.saturating_sub(text::width(&part)) + GAP;
                row.extend(part.spans);
            }
            rows.push(row);
        }
        if index == 0 {
            let rules: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            rows.push(span(rules.join(&" ".repeat(GAP)), DIM).into());
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lays_out_each_kind_of_block() {
        let cases = [
            ("# Title\ntext **bold**", "Title\n\ntext bold"),
            (
                "- one two three four five\n  - inner\n- last\n\nend",
                "• one two three four\n  five\n  • inner\n• last\n\nend",
            ),
            ("9. a\n\n10. b", "9. a\n\n10. b"),
            ("> a\n>\n> b", "│ a\n│\n│ b"),
            ("```py\nif x:\n\ty\n```", "  if x:\n      y"),
            ("[a](b) <http://c>", "a (b) http://c"),
            (
                "|名|n|\n|-|-|\n|a|some words that must wrap|",
                "名  n\n──  ────────────────\na   some words that\n    must wrap",
            ),
            ("&#27;[2J <b>", "␛[2J <b>"),
        ];
        for (markdown, expected) in cases {
            let rows: Vec<_> = render(markdown, 20).iter().map(ToString::to_string).collect();
            assert_eq!(rows.join("\n"), expected);
        }
    }

    #[test]
    fn any_text_but_a_line_of_code_fits() {
        let pieces = [
            "> ", "- ", "1. ", "```", "|", "|-|-|\n", "\n", "\n\n", "**", "海", "word ", "[",
            "](x)",
        ];
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..500 {
            let markdown: String =
                (0..random.usize(..60)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let width = random.usize(8..40);
            // Only a code block that is in no list or quote is left for the terminal to wrap.
            let is_code = |row: &Row| row.spans[0].style == PLAIN && row.spans[0].content == "  ";
            let fits =
                |row: &Row| text::width(row) <= width || markdown.contains("```") && is_code(row);
            assert!(render(&markdown, width).iter().all(fits), "{markdown:?}");
        }
    }
}
