//! Small jobs on text that many plugins share.

mod decode;

pub use self::decode::{Decoder, Undecodable, decode};

/// The start of a text, in at most `limit` characters, with an ellipsis if it was cut.
///
/// ```
/// assert_eq!(dashr_sdk::text::clip("harbour", 5), "harb…");
/// ```
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// A text on one line, in at most `limit` characters.
pub fn headline(text: &str, limit: usize) -> String {
    clip(&text.split_whitespace().take(limit).collect::<Vec<_>>().join(" "), limit)
}

/// A text that a terminal will show and not obey: each control character but tab and newline
/// becomes its picture.
///
/// ```
/// assert_eq!(dashr_sdk::text::inert("\x1b[2Jgone\r\n"), "␛[2Jgone\n");
/// ```
pub fn inert(text: &str) -> String {
    let picture = |character: char| match character {
        '\n' | '\t' => character,
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(character)).unwrap_or('\u{fffd}'),
        _ if character.is_control() => '\u{fffd}',
        _ => character,
    };
    text.replace("\r\n", "\n").chars().map(picture).collect()
}

/// The candidate that a mistyped name most likely meant.
///
/// ```
/// assert_eq!(dashr_sdk::text::nearest("raed", ["read", "write"]), Some("read"));
/// ```
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing costs the product of the lengths, and no real name is longer than this.
    let name = clip(name, 100).to_lowercase();
    let likeness = |candidate: &str| match strsim::damerau_levenshtein(&name, candidate) {
        // Jaro-Winkler sees little in common when a short name has one slip.
        1 if candidate.len() > 2 => strsim::jaro_winkler(&name, candidate).max(0.8),
        _ => strsim::jaro_winkler(&name, candidate),
    };
    let scored = candidates.into_iter().map(|it| (likeness(&it.to_lowercase()), it));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, it)| it)
}

/// The terms of a text for a ranked search: lower-case words, and overlapping pairs of characters
/// for scripts that are written without spaces.
///
/// ```
/// assert_eq!(dashr_sdk::text::words("Read_file 灯塔守"), ["read", "file", "灯塔", "塔守"]);
/// ```
pub fn words(text: &str) -> Vec<String> {
    let is_unspaced = |character: &char| {
        matches!(character,
            '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
            | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
    };
    let mut words = Vec::new();
    for token in text.split(|character: char| !character.is_alphanumeric()) {
        if token.is_ascii() {
            words.extend((!token.is_empty()).then(|| token.to_ascii_lowercase()));
            continue;
        }
        let characters: Vec<char> = token.chars().collect();
        for run in characters.chunk_by(|a, b| is_unspaced(a) == is_unspaced(b)) {
            if run.len() > 1 && is_unspaced(&run[0]) {
                words.extend(run.windows(2).map(String::from_iter));
            } else {
                words.push(String::from_iter(run).to_lowercase());
            }
        }
    }
    words
}
