//! Enough of a lexer to colour code: keywords, strings, numbers and comments.

/// What a piece of code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Plain,
    Keyword,
    Text,
    Number,
    Comment,
}

/// Splits code into pieces that add up to it. An unknown language is one plain piece.
pub fn tokens<'a>(language: &str, code: &'a str) -> Vec<(Token, &'a str)> {
    let Some(syntax) = syntax(language) else { return vec![(Token::Plain, code)] };
    let (mut pieces, mut plain_from, mut at) = (Vec::new(), 0, 0);
    while at < code.len() {
        let (token, length) = syntax.next(&code[..at], &code[at..]);
        if token != Token::Plain {
            pieces.extend([(Token::Plain, &code[plain_from..at]), (token, &code[at..at + length])]);
            plain_from = at + length;
        }
        at += length;
    }
    pieces.push((Token::Plain, &code[plain_from..]));
    pieces.retain(|(_, piece)| !piece.is_empty());
    pieces
}

struct Syntax {
    comment: &'static str,
    /// Longest first. Only a backtick or a triple quote spans lines.
    quotes: &'static [&'static str],
    keywords: &'static str,
}

fn syntax(language: &str) -> Option<Syntax> {
    let (comment, quotes, keywords): (_, &[_], _) = match language.to_lowercase().as_str() {
        "python" | "py" | "ipython" => (
            "#",
            &["\"\"\"", "'''", "\"", "'"],
            "False None True and as assert async await break class continue def del elif else \
             except finally for from global if import in is lambda nonlocal not or pass raise \
             return try while with yield",
        ),
        "sh" | "bash" | "zsh" | "shell" => (
            "#",
            &["\"", "'"],
            "case do done elif else esac export fi for function if in local return then while",
        ),
        "rust" | "rs" => (
            "//",
            &["\""],
            "as async await break const continue dyn else enum false fn for if impl in let loop \
             match mod move mut pub ref return self static struct trait true type unsafe use \
             where while",
        ),
        "js" | "javascript" | "jsx" | "ts" | "typescript" | "tsx" | "go" | "java" | "c" | "cpp" => {
            (
                "//",
                &["\"", "'", "`"],
                "async await break case catch class const continue default defer else enum export \
             extends false for from func function if import interface let new nil null package \
             private public return static struct switch this throw true try type var void while",
            )
        }
        "json" | "yaml" | "yml" | "toml" => ("#", &["\""], "false null true"),
        _ => return None,
    };
    Some(Syntax { comment, quotes, keywords })
}

impl Syntax {
    /// The first token of `rest`, and its length, which is never zero.
    fn next(&self, before: &str, rest: &str) -> (Token, usize) {
        let line_end = || rest.find('\n').unwrap_or(rest.len());
        let follows_space = before.chars().next_back().is_none_or(char::is_whitespace);
        if follows_space && rest.starts_with(self.comment) {
            return (Token::Comment, line_end());
        }
        if let Some(quote) = self.quotes.iter().find(|quote| rest.starts_with(**quote)) {
            return (Token::Text, quoted_length(rest, quote));
        }
        let length = rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len());
        match &rest[..length] {
            "" => (Token::Plain, rest.ceil_char_boundary(1)),
            word if word.starts_with(|it: char| it.is_ascii_digit()) => (Token::Number, length),
            word if self.keywords.split(' ').any(|it| it == word) => (Token::Keyword, length),
            _ => (Token::Plain, length),
        }
    }
}

fn quoted_length(text: &str, quote: &str) -> usize {
    let spans_lines = quote.len() > 1 || quote == "`";
    let mut characters = text.char_indices().skip(quote.len());
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '\n' if !spans_lines => return at,
            _ if text[at..].starts_with(quote) => return at + quote.len(),
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::Token::{Comment, Keyword, Number, Text};
    use super::*;

    #[test]
    fn marks_what_is_not_plain() {
        type Marks = &'static [(Token, &'static str)];
        let cases: [(&str, &str, Marks); 6] = [
            (
                "py",
                "for x1 in 42: # a",
                &[(Keyword, "for"), (Keyword, "in"), (Number, "42"), (Comment, "# a")],
            ),
            ("py", r##"f("if \" # no")"##, &[(Text, r##""if \" # no""##)]),
            ("py", "'''a\n'b'''\nor", &[(Text, "'''a\n'b'''"), (Keyword, "or")]),
            ("py", "'open\nor", &[(Text, "'open"), (Keyword, "or")]),
            ("sh", "echo $# 海", &[]),
            ("cobol", "if 1", &[]),
        ];
        for (language, code, expected) in cases {
            let mut pieces = tokens(language, code);
            assert_eq!(pieces.iter().map(|(_, piece)| *piece).collect::<String>(), code);
            pieces.retain(|(token, _)| *token != Token::Plain);
            assert_eq!(pieces, expected, "{code}");
        }
    }
}
