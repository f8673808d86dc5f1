//! A call that the model is still writing.

/// The last so many bytes of the cell in some JSON that may stop anywhere.
pub fn written_cell(key: &str, arguments: &str, bytes: usize) -> Option<String> {
    let (_, value) = arguments.rsplit_once(&format!("\"{key}\":"))?;
    let value = value.trim_start().strip_prefix('"')?;
    let mut is_escaped = false;
    let closes = |it: char| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = it == '\\' && !was_escaped;
        it == '"' && !was_escaped
    };
    let value = &value[..value.find(closes).unwrap_or(value.len())];
    let value = &value[value.ceil_char_boundary(value.len().saturating_sub(bytes))..];
    let parse = |text: &str| serde_json::from_str(&format!("\"{text}\"")).ok();
    // It may end inside an escape, or a pair of them.
    value
        .rmatch_indices('\\')
        .take(2)
        .fold(parse(value), |code, (at, _)| code.or_else(|| parse(&value[..at])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_cell_from_unfinished_json() {
        let cases = [
            (r#"{"description": "x"#, None),
            (r#"{"cell": "a = 1\npri"#, Some("a = 1\npri")),
            (r#"{"cell":"f(\"\\\")\"#, Some(r#"f("\")"#)),
            (r#"{"cell":"a\ud83d\ude"#, Some("a")),
            (r#"{"cell":"a\\","description":"b"}"#, Some("a\\")),
        ];
        for (arguments, expected) in cases {
            assert_eq!(written_cell("cell", arguments, 99).as_deref(), expected, "{arguments}");
        }
    }
}
