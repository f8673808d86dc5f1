//! Styled rows that fit a width. All text reaches the screen through here, and arrives inert.

use dashr_sdk::text::inert;
use ratatui::buffer::CellWidth;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};

use dashr_transcript::highlight::{Token, tokens};

/// One row of the screen, or a line that has yet to be wrapped into rows.
pub type Row = Line<'static>;

// These are the colours that a terminal's theme makes legible on light and dark grounds alike.
pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const SPECIAL: Style = Style::new().fg(Color::Magenta);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const BAD: Style = Style::new().fg(Color::Red);

const TAB: &str = "    ";

/// A text that the terminal shows and does not obey. Marks that reorder text are spelt out, as
/// they could make a command look like another.
pub fn shown(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in inert(text).chars() {
        match character {
            '\t' => shown.push_str(TAB),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}' => {
                shown.extend(character.escape_unicode());
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// A piece of one line.
pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(shown(text.as_ref()).replace('\n', " "), style)
}

/// Each line of a text.
pub fn lines(text: &str, style: Style) -> Vec<Row> {
    shown(text).lines().map(|line| Span::styled(line.to_owned(), style).into()).collect()
}

/// Each line of some code, coloured.
pub fn code(language: &str, code: &str) -> Vec<Row> {
    let code = shown(code.trim_end_matches('\n'));
    if language == "diff" {
        let style = |line: &str| match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            Some('@' | '\\') => DIM,
            _ => PLAIN,
        };
        return code.lines().map(|it| Span::styled(it.to_owned(), style(it)).into()).collect();
    }
    let (mut lines, mut line) = (Vec::new(), Row::default());
    for (token, piece) in tokens(language, &code) {
        let style = match token {
            Token::Plain => PLAIN,
            Token::Keyword => SPECIAL,
            Token::Text => GOOD,
            Token::Number => ACCENT,
            Token::Comment => DIM,
        };
        for (index, part) in piece.split('\n').enumerate() {
            if index > 0 {
                lines.push(std::mem::take(&mut line));
            }
            line.push_span(Span::styled(part.to_owned(), style));
        }
    }
    lines.push(line);
    lines
}

/// How many columns a row takes.
pub fn width(row: &Row) -> usize {
    row.styled_graphemes(PLAIN).map(|it| usize::from(it.symbol.cell_width())).sum()
}

/// Breaks a line into rows, after a space where it can. Every character is kept but a space at
/// which it breaks.
pub fn wrap(line: &Row, width: usize) -> Vec<Row> {
    let cells: Vec<_> = line.styled_graphemes(PLAIN).map(|it| (it.symbol, it.style)).collect();
    let (mut rows, mut start) = (Vec::new(), 0);
    loop {
        let rest = &cells[start..];
        let fitting = fitting(rest, width).max(1);
        if fitting >= rest.len() {
            rows.push(join(rest));
            return rows;
        }
        let indent = rest[..fitting].iter().take_while(|(symbol, _)| *symbol == " ").count();
        // Chinese and Japanese have no spaces, and may break anywhere.
        let breaks = |at: &usize| rest[*at].0 == " " || rest[*at - 1].0.cell_width() > 1;
        let end = (indent + 1..=fitting).rev().find(breaks).unwrap_or(fitting);
        rows.push(join(&rest[..end]));
        start += end + usize::from(rest[end].0 == " ");
        if start == cells.len() {
            return rows;
        }
    }
}

/// Wraps the rows that are too wide, for where the terminal cannot be left to do that.
pub fn fitted(rows: Vec<Row>, width: usize) -> Vec<Row> {
    rows.into_iter()
        .flat_map(|row| if row.width() > width { wrap(&row, width) } else { vec![row] })
        .collect()
}

/// A line on one row, with an ellipsis if it was cut.
pub fn clip(line: impl Into<Row>, width: usize) -> Row {
    let line = line.into();
    let cells = line.styled_graphemes(PLAIN).map(|it| (it.symbol, it.style));
    let cells: Vec<_> = cells.take(width * 2 + 2).collect();
    if fitting(&cells, width) == cells.len() {
        return join(&cells);
    }
    let mut row = join(&cells[..fitting(&cells, width.saturating_sub(1))]);
    row.push_span(Span::styled("…", DIM));
    row
}

/// Wraps lines beside a margin, which is `first` on the first row and `rest` on the others.
pub fn hang(first: Span<'static>, rest: Span<'static>, lines: &[Row], width: usize) -> Vec<Row> {
    let inner = width.saturating_sub(first.width());
    let mut rows: Vec<_> = lines.iter().flat_map(|line| wrap(line, inner)).collect();
    for (index, row) in rows.iter_mut().enumerate() {
        row.spans.insert(0, if index == 0 { first.clone() } else { rest.clone() });
    }
    rows
}

/// Wraps lines after a mark, with later rows indented to match.
pub fn marked(mark: &'static str, style: Style, lines: &[Row], width: usize) -> Vec<Row> {
    let mark = Span::styled(mark, style);
    let indent = Span::raw(" ".repeat(mark.width()));
    hang(mark, indent, lines, width)
}

/// Joins neighbouring cells of one style into spans.
pub fn join(cells: &[(&str, Style)]) -> Row {
    let span = |run: &[(&str, Style)]| {
        Span::styled(run.iter().map(|(symbol, _)| *symbol).collect::<String>(), run[0].1)
    };
    cells.chunk_by(|a, b| a.1 == b.1).map(span).collect()
}

fn fitting(cells: &[(&str, Style)], width: usize) -> usize {
    let mut used = 0;
    let fits = |(symbol, _): &&(&str, Style)| {
        used += usize::from(symbol.cell_width());
        used <= width
    };
    cells.iter().take_while(fits).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(text: &str, width: usize) -> Vec<String> {
        wrap(&span(text, PLAIN).into(), width).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn wraps_at_spaces_and_by_width() {
        let cases: [(&str, usize, &[&str]); 7] = [
            ("", 5, &[""]),
            ("one two three", 7, &["one two", "three"]),
            ("  abcdefgh", 6, &["  abcd", "efgh"]),
            ("a 海港的灯塔", 7, &["a 海港", "的灯塔"]),
            ("👩‍🔬👩‍🔬👩‍🔬", 4, &["👩‍🔬👩‍🔬", "👩‍🔬"]),
            ("\x1b[2J", 9, &["␛[2J"]),
            ("a\u{202e}b", 20, &["a\\u{202e}b"]),
        ];
        for (text, width, expected) in cases {
            assert_eq!(wrapped(text, width), expected, "{text}");
        }
    }

    #[test]
    fn any_text_fits_and_keeps_its_characters() {
        let pieces = ["a", "word", " ", "  ", "海", "e\u{301}", "🙂", "\t", "\x07"];
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..500 {
            let text: String =
                (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let (line, limit) = (Row::from(span(&text, PLAIN)), random.usize(2..20));
            assert!(wrap(&line, limit).iter().all(|row| width(row) <= limit), "{text:?}");
            assert!(width(&clip(line, limit)) <= limit, "{text:?}");
            let kept = wrapped(&text, limit).concat().replace(' ', "");
            assert_eq!(kept, shown(&text).replace(' ', ""));
        }
    }
}
