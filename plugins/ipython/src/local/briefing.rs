//! What a model is told of a local kernel: what its cells import, and which Python `bash` has.

use std::collections::HashMap;
use std::sync::OnceLock;

use dashr_sdk::prelude::*;
use dashr_sdk::text;
use parking_lot::Mutex;

use crate::inventory;
use crate::project::{Choice, Project, Runnable};

pub struct Briefing {
    workspace: Utf8PathBuf,
    packages: Vec<String>,
    /// By layer, what was added when the model first heard of it. It knows what it installs later.
    added: Mutex<HashMap<Utf8PathBuf, String>>,
    shell_python: OnceLock<Option<Utf8PathBuf>>,
}

impl Briefing {
    pub fn new(workspace: &Utf8Path, packages: &[String]) -> Self {
        let (added, shell_python) = Default::default();
        Self { workspace: workspace.to_owned(), packages: packages.to_vec(), added, shell_python }
    }

    pub fn text(&self, project: &Project, choice: &Choice, layers: Utf8PathBuf) -> String {
        let added =
            self.added.lock().entry(layers).or_insert_with_key(|it| self.added_in(it)).clone();
        let own = format!(
            "The kernel has Python's standard library{added} and no more; `%pip install` adds to it."
        );
        let mut sentences = match choice {
            Choice::Own => vec![own],
            Choice::Unusable { folder, why } => {
                vec![format!("{} cannot be used, as {why}.", self.short(folder)), own]
            }
            Choice::Project(Runnable { folder, python }) => vec![format!(
                "Cells run in the project's environment, {} (Python {}), so they import the project \
                 and its packages{added}. `%pip install` adds to the kernel alone.",
                self.short(folder),
                python.minor()
            )],
        };
        sentences.extend(project.other_than(choice).map(|other| self.short(&other)).map(|other| {
            match project.is_ruled_out() {
                true => {
                    format!("For the project's environment, run {other}/bin/python with `bash`.")
                }
                false => {
                    format!("To import from the project's {other}, run `%restart {other}` first.")
                }
            }
        }));
        sentences.push(self.of_shell(choice));
        text::inert(&sentences.join(" "))
    }

    fn of_shell(&self, choice: &Choice) -> String {
        let python = self.shell_python.get_or_init(|| {
            which::which("python3").or_else(|_| which::which("python")).ok()?.try_into().ok()
        });
        let has = match python {
            Some(path) => {
                format!("`{}` is {}", path.file_name().unwrap_or_default(), self.short(path))
            }
            None => "there is no `python`".into(),
        };
        match choice {
            Choice::Project(Runnable { folder, .. })
                if !python.iter().any(|it| it.starts_with(folder)) =>
            {
                format!("In `bash`, {has}, so use {}/bin/python.", self.short(folder))
            }
            _ => format!("In `bash`, {has}."),
        }
    }

    /// `packages` and what `%pip` has installed, each after a comma.
    fn added_in(&self, layers: &Utf8Path) -> String {
        let mut names = self.packages.clone();
        let entries = |folder: &Utf8Path| folder.read_dir_utf8().into_iter().flatten().flatten();
        for layer in entries(layers) {
            let packages = layer.path().join("lib").join(layer.file_name()).join("site-packages");
            names.extend(entries(&packages).filter_map(|entry| {
                Some(entry.file_name().strip_suffix(".dist-info")?.split_once('-')?.0.to_owned())
            }));
        }
        names.sort();
        names.dedup();
        if names.is_empty() { String::new() } else { format!(", {}", inventory::list(&names)) }
    }

    fn short(&self, path: &Utf8Path) -> String {
        path.strip_prefix(&self.workspace).ok().filter(|it| *it != "").unwrap_or(path).to_string()
    }
}
