//! What is shown to a person.

use dashr_sdk::text::{Decoder, inert};

use crate::however_cut;

#[path = "../../core/sdk/src/output/screen.rs"]
mod screen;
#[path = "../../app/src/tui"]
mod tui {
    pub mod markdown;
    pub mod stream;
    pub mod text;
}

/// A program's output, and a file's bytes.
pub fn output(bytes: &[u8]) {
    let drawn = however_cut(bytes, |pieces| {
        let mut screen = screen::Screen::default();
        pieces.for_each(|piece| screen.push(piece, |_| unreachable!()));
        screen.finish()
    });
    assert!(
        !inert(&crate::text(&drawn)).contains(|it: char| it.is_control() && !"\t\n".contains(it))
    );
    however_cut(bytes, |pieces| {
        let mut decoder = Decoder::default();
        let text: Result<String, _> = pieces.map(|piece| decoder.decode(piece, false)).collect();
        Some(text.ok()? + &decoder.decode(&[], true).ok()?)
    });
}

/// A reply stays text, in a terminal and in a page.
pub fn markdown(text: &str) {
    let (mut stream, width) = (tui::stream::Stream::default(), 20 + text.len() % 40);
    let mut parts = Vec::new();
    for line in text.split_inclusive('\n') {
        stream.push(line);
        parts.extend(stream.settle());
    }
    parts.push(stream.open());
    for row in parts.iter().flat_map(|part| tui::markdown::render(&part.markdown, width)) {
        assert!(!row.to_string().contains(char::is_control));
    }
    const TAGS: &str = "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre span strong \
        table tbody td th thead tr ul";
    for tag in dashr_transcript::html::markdown(text).split('<').skip(1) {
        let name = tag.trim_start_matches('/').split([' ', '>']).next().unwrap();
        assert!(TAGS.split(' ').any(|it| it == name), "{tag}");
    }
}
