//! Presets, plugins and the installer.

mod installer;
mod markets;
mod packs;
mod plugins;
mod presets;
mod python;

use std::path::{Path, PathBuf};

use dashr_testbed::{Bed, Run, Value, json};

/// Cargo runs a test in its package's folder.
fn checkout() -> PathBuf {
    Path::new("..").canonicalize().unwrap()
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn plugin(bed: &Bed, arguments: &[&str]) -> Run {
    bed.spawn(bed.command(&["plugin"]).args(arguments)).wait_for_ever()
}

/// Writes a preset with one more row, and returns the flags that choose it.
fn with_row(bed: &Bed, base: &str, id: &str, config: Value) -> [&'static str; 2] {
    let preset = json!({ "extends": base, "plugins": [{ "id": id, "config": config }] });
    bed.write("mine.yml", preset.to_string());
    ["--preset", "./mine.yml"]
}

/// Writes files in a folder beside the workspace. A text is written as it is, the rest as JSON.
fn lay(bed: &Bed, folder: &str, files: Value) -> String {
    for (path, content) in files.as_object().unwrap() {
        let content = content.as_str().map_or_else(|| content.to_string(), str::to_owned);
        bed.write(bed.root.join(folder).join(path), content);
    }
    text(&bed.root.join(folder)).into()
}

/// Commits all that is in a folder, and returns its URL and the commit.
fn commit(bed: &Bed, folder: &str) -> (String, String) {
    let script = "git init -qb main; git add -A && \
        git -c user.name=Test -c user.email=test@example.invalid commit -qm Change && \
        git rev-parse HEAD";
    let run = bed.spawn(bed.program("sh").current_dir(folder).args(["-c", script])).wait();
    (format!("file://{folder}"), run.exits(0).stdout.trim().into())
}

/// A machine that has only this one's preset and lockfile, after `preset install`.
fn colleague(bed: &Bed) -> Bed {
    let mut other = crate::bed();
    other.env.extend(bed.env.clone().into_iter().filter(|(name, _)| name.starts_with("PIP_")));
    for file in ["mine.yml", "mine.lock"] {
        other.write(file, bed.read(file));
    }
    other.dashr(&["preset", "install", "./mine.yml"]).exits(0);
    other
}
