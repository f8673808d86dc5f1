//! The workspace's scripts that a command line names. What those name in turn is followed only
//! within `.claude`, as elsewhere it is mostly the code that they check.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use dashr_sdk::prelude::*;
use sha2::{Digest, Sha256};

use crate::Places;
use crate::files::{read, read_json};

type Scripts = BTreeMap<Utf8PathBuf, String>;

const EXTENSIONS: [&str; 16] = [
    "awk", "bash", "cjs", "fish", "go", "jar", "jq", "js", "lua", "mjs", "php", "pl", "py", "rb",
    "sh", "ts",
];
/// What follows one of these is a script, whatever it is called.
const INTERPRETERS: [&str; 12] = [
    ".", "bash", "bun", "deno", "node", "perl", "python", "python3", "ruby", "sh", "source", "zsh",
];
/// Programs that run what a file of a fixed name says.
const RUNNERS: [(&str, &str); 8] = [
    ("bun", MANIFEST),
    ("just", "justfile"),
    ("make", "GNUmakefile"),
    ("make", "Makefile"),
    ("make", "makefile"),
    ("npm", MANIFEST),
    ("pnpm", MANIFEST),
    ("yarn", MANIFEST),
];
const MANIFEST: &str = "package.json";

/// Each script with its digest. `beside` is the folder of the file that has the line.
pub fn named(line: &str, places: &Places, beside: Option<&Utf8Path>) -> Scripts {
    let is_of_setup = |path: &Utf8Path| path.iter().any(|name| name == ".claude");
    let mut scripts = in_text(line, places, beside);
    let mut unread: Vec<_> = scripts.keys().filter(|path| is_of_setup(path)).cloned().collect();
    while let Some(script) = unread.pop() {
        let text = read(&script).ok().flatten().unwrap_or_default();
        for (path, digest) in in_text(&text, places, script.parent()) {
            if is_of_setup(&path) && scripts.insert(path.clone(), digest).is_none() {
                unread.push(path);
            }
        }
    }
    scripts
}

fn in_text(line: &str, places: &Places, beside: Option<&Utf8Path>) -> Scripts {
    let words = words(line);
    let mut starts: Vec<_> = places.project.iter().cloned().chain(beside.map(Into::into)).collect();
    let mut scripts = BTreeMap::new();
    let before = std::iter::once("").chain(words.iter().map(String::as_str));
    for (before, word) in before.zip(&words).filter(|(before, _)| *before != ">") {
        let is_run = INTERPRETERS.contains(&before.rsplit('/').next().unwrap_or_default());
        let mut names = vec![(without_variable(word, places).to_owned(), is_run)];
        names.extend(RUNNERS.iter().filter(|it| it.0 == word).map(|it| (it.1.to_owned(), true)));
        if before == "-m" {
            let module = word.replace('.', "/");
            names.extend([".py", "/__main__.py"].map(|end| (format!("{module}{end}"), true)));
        }
        for (name, is_run) in names {
            let paths: Vec<Utf8PathBuf> =
                starts.iter().map(|start| start.join(&name).components().collect()).collect();
            for path in paths.into_iter().filter(|path| places.is_projects(path)) {
                if matches!(before, "cd" | "-C" | "--directory" | "cwd") && path.is_dir() {
                    starts.push(path);
                } else if let Some(digest) = digest_if_script(&path, is_run) {
                    scripts.insert(path, digest);
                }
            }
        }
    }
    scripts
}

/// The words as a shell has them, and then with every quoted text taken apart too.
fn words(line: &str) -> Vec<String> {
    let spaced = line.replace('>', " > ").replace("\":\"", " ");
    let bare = spaced.replace(['"', '\''], "");
    let pieces = bare.split(|it: char| it.is_whitespace() || ";&|()<=,[]`".contains(it));
    let pieces = pieces.filter(|it| !it.is_empty()).map(|it| it.trim_end_matches('}').to_owned());
    shlex::split(&spaced).unwrap_or_default().into_iter().chain(pieces).collect()
}

/// A path may begin with a variable or a command that gives the project's folder.
fn without_variable<'a>(word: &'a str, places: &Places) -> &'a str {
    match word.split_once('/') {
        Some((first, rest)) if first.starts_with('$') => rest,
        Some(("", rest)) if !places.is_projects(word.into()) => rest,
        _ => word,
    }
}

fn digest_if_script(path: &Utf8Path, is_run: bool) -> Option<String> {
    let found = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    if path.ends_with(MANIFEST) {
        // The rest of it changes with every new dependency.
        let scripts = read_json(path).ok().flatten().filter(|_| is_run)?["scripts"].to_string();
        return Some(hex::encode(Sha256::digest(scripts)));
    }
    let is_script = is_run
        || found.permissions().mode() & 0o111 != 0
        || path.extension().is_some_and(|it| EXTENSIONS.contains(&it));
    let (mut file, mut hash) = (File::open(path).ok().filter(|_| is_script)?, Sha256::new());
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = file.read(&mut buffer) {
        hash.update(&buffer[..count]);
    }
    Some(hex::encode(hash.finalize()))
}
