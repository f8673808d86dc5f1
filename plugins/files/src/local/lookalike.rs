//! Characters that a model retypes as their plain look-alikes, without knowing that it has.

/// A text with typographic spaces, quotes and dashes as their plain forms.
pub fn plain(text: &str) -> String {
    let plain = |character| match character {
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => ' ',
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '\u{2010}'..='\u{2015}' | '−' => '-',
        other => other,
    };
    text.chars().map(plain).collect()
}
