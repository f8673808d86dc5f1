//! Points the paths in an event at where its session is now.
//!
//! A log names pictures and saved output by absolute paths, and is never rewritten. Those paths go
//! stale when the home is moved, and in a fork they lead into the original, which may be removed.

use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;

const MARK: &str = "/sessions/";

/// Corrects a message of the session that has this folder.
pub fn message(message: &mut Arc<Message>, folder: &Utf8Path) {
    for block in &mut Arc::make_mut(message).content {
        match block {
            Block::Image(image) => {
                image.path = own_copy(image.path.as_str(), folder).unwrap_or(image.path.clone());
            }
            Block::Text { text } if text.contains(MARK) => *text = in_text(text, folder),
            _ => {}
        }
    }
}

/// A path that still works is left, as changing it would cost the provider's cache.
fn in_text(text: &str, folder: &Utf8Path) -> String {
    let (mut corrected, mut rest) = (String::new(), text);
    while let Some(mark) = rest.find(MARK) {
        let is_in_name = |it: char| it.is_ascii_alphanumeric() || "/._-".contains(it);
        let length = rest[mark..].find(|it| !is_in_name(it)).unwrap_or(rest.len() - mark);
        let end = mark + rest[mark..mark + length].trim_end_matches('.').len();
        // A home's name may have spaces, so the path starts at the last slash that starts a word.
        let follows_a_word = |at: &usize| !rest[..*at].ends_with([' ', '\n', '"', '\'', '`', '(']);
        let mut slashes = rest[..=mark].rmatch_indices('/').map(|(at, _)| at);
        let start = slashes.find(|at| *at == 0 || !follows_a_word(at)).unwrap_or(end);
        let path = &rest[start..end];
        let copy = own_copy(path, folder).filter(|_| !Utf8Path::new(path).exists());
        corrected.extend([&rest[..start], copy.as_ref().map_or(path, |copy| copy.as_str())]);
        rest = &rest[end..];
    }
    corrected + rest
}

/// The same file in the corresponding session of our own tree, if it is there.
fn own_copy(path: &str, folder: &Utf8Path) -> Option<Utf8PathBuf> {
    let (session, file) = path.rsplit_once(MARK)?.1.split_once('/')?;
    let root = folder.file_name()?.split('.').next()?;
    let numbers = &session[session.find('.').unwrap_or(session.len())..];
    Some(folder.with_file_name(format!("{root}{numbers}")).join(file)).filter(|it| it.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_gone_leads_to_the_copy() {
        let home = tempfile::tempdir().unwrap();
        let sessions = Utf8Path::from_path(home.path()).unwrap().join("sessions");
        for file in ["new/a.txt", "new.1/a.txt", "kept/a.txt"].map(|it| sessions.join(it)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let cases = [
            ("it is in /My Home/sessions/old/a.txt ...]", "it is in @/new/a.txt ...]"),
            ("/x/sessions/old.1/a.txt, '/x/sessions/old/a.txt'.", "@/new.1/a.txt, '@/new/a.txt'."),
            ("See /x/sessions/old/a.txt.", "See @/new/a.txt."),
            ("@/kept/a.txt", "@/kept/a.txt"),
            ("GET /api/sessions/7/b.txt é/sessions/", "GET /api/sessions/7/b.txt é/sessions/"),
        ];
        for (text, expected) in cases {
            let [text, expected] = [text, expected].map(|it| it.replace('@', sessions.as_str()));
            assert_eq!(in_text(&text, &sessions.join("new")), expected);
        }
    }
}
