//! The pictures that a person names in a message, or drops on it.

use std::sync::LazyLock;

use dashr_sdk::prelude::*;
use regex::Regex;

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

/// The pictures that a text names as `@FILE` or `@"FILE"`.
pub fn mentioned(text: &str, workspace: &Utf8Path) -> Vec<Utf8PathBuf> {
    static MENTION: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?:^|[\s(])@(?:"([^"]+)"|(\S+))"#).ok());
    let mut pictures = Vec::new();
    for found in MENTION.iter().flat_map(|mention| mention.captures_iter(text)) {
        let name = found.extract::<1>().1[0].trim_end_matches(|it: char| it.is_ascii_punctuation());
        pictures.extend(picture(name, workspace).filter(|path| !pictures.contains(path)));
    }
    pictures
}

/// Mentions of the files that a paste names, if it names only pictures. A terminal pastes a
/// dropped file as its path, bare, quoted or escaped, or as a URL.
pub fn dropped(pasted: &str, workspace: &Utf8Path) -> Option<String> {
    let pasted = pasted.trim();
    let names = match picture(pasted, workspace) {
        Some(_) => vec![pasted.to_owned()],
        None => shlex::split(pasted).filter(|names| !names.is_empty())?,
    };
    names.iter().map(|name| Some(mention(&picture(name, workspace)?))).collect()
}

/// The words that attach a picture, and a space.
pub fn mention(path: &Utf8Path) -> String {
    let quote = if path.as_str().contains(char::is_whitespace) { "\"" } else { "" };
    format!("@{quote}{path}{quote} ")
}

fn picture(name: &str, workspace: &Utf8Path) -> Option<Utf8PathBuf> {
    let path = match name.strip_prefix("~/") {
        Some(rest) => dirs::home_dir()?.join(rest),
        None if name.starts_with("file://") => url::Url::parse(name).ok()?.to_file_path().ok()?,
        None => workspace.join(name).into(),
    };
    let path = Utf8PathBuf::try_from(path).ok()?;
    (EXTENSIONS.contains(&path.extension()?.to_lowercase().as_str()) && path.is_file())
        .then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_is_found_however_a_terminal_pastes_it() {
        let folder = tempfile::tempdir().unwrap();
        let workspace = Utf8Path::from_path(folder.path()).unwrap();
        let shot = workspace.join("a shot.PNG");
        std::fs::write(&shot, "").unwrap();
        let url = format!("file://{}\r\n", shot.as_str().replace(' ', "%20"));
        for pasted in [shot.as_str(), "'a shot.PNG' ", "a\\ shot.PNG", &url] {
            let text =
                format!("See {}, twice: @\"a shot.PNG\".", dropped(pasted, workspace).unwrap());
            assert_eq!(mentioned(&text, workspace), std::slice::from_ref(&shot), "{pasted}");
        }
        for pasted in ["", "missing.png", "look at 'a shot.PNG'"] {
            assert_eq!(dropped(pasted, workspace), None);
        }
    }
}
