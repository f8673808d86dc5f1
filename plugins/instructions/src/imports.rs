//! The `@path` imports of a CLAUDE.md.

use dashr_sdk::prelude::*;

use crate::files;

/// The files that a text names outside code, relative to its own folder, by their real paths.
pub fn named_in(text: &str, folder: &Utf8Path) -> Vec<Utf8PathBuf> {
    let mut is_fenced = false;
    let prose = text.lines().filter(|line| {
        let is_fence = ["```", "~~~"].iter().any(|mark| line.trim_start().starts_with(mark));
        is_fenced ^= is_fence;
        !is_fenced && !is_fence
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let file = |word: &str| {
        let name = word.trim_start_matches(['(', '*']).strip_prefix('@')?;
        let name = name.trim_end_matches(['.', ',', ';', ':', ')', '*', '!', '?']);
        let path = match name.strip_prefix("~/") {
            Some(rest) => files::user_home()?.join(rest),
            None => folder.join(name),
        };
        path.canonicalize_utf8().ok().filter(|path| path.is_file())
    };
    words.filter_map(file).collect()
}
