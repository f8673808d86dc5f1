//! The licences of the crates in the binary, which most of them ask to travel with it.

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::{Result, ensure};
use cargo_metadata::MetadataCommand;

use crate::project::{cargo, root};

const FILE_NAMES: [&str; 4] = ["licen", "copying", "copyright", "notice"];

/// Each crate's name, terms and source, and the licence files that it ships.
pub fn notices() -> Result<String> {
    let linked = linked_crates()?;
    let for_this_machine = ["--locked", "--filter-platform=host-tuple"].map(String::from);
    let metadata =
        MetadataCommand::new().current_dir(root()).other_options(for_this_machine).exec()?;
    let of_catalogue = std::fs::read_to_string(root().join("plugins/providers/catalogue.LICENSE"))?;
    let mut text = format!("======== The catalogue of models: MIT\n\n{of_catalogue}\n");
    for package in metadata.packages.iter().filter(|package| package.source.is_some()) {
        let title = format!("{} v{}", package.name, package.version);
        if !linked.contains(&title) {
            continue;
        }
        let [terms, source] =
            [&package.license, &package.repository].map(|it| it.as_deref().unwrap_or_default());
        writeln!(text, "======== {title}: {terms} {source}\n")?;
        let mut files = Vec::new();
        for entry in package.manifest_path.with_file_name("").read_dir_utf8()? {
            let entry = entry?;
            let name = entry.file_name().to_lowercase();
            if entry.path().is_file() && FILE_NAMES.iter().any(|start| name.starts_with(start)) {
                files.push(entry.into_path());
            }
        }
        files.sort();
        for file in files {
            writeln!(text, "{}", String::from_utf8_lossy(&std::fs::read(file)?))?;
        }
    }
    Ok(text)
}

/// As `NAME vVERSION`. The metadata also lists crates for features that are off.
fn linked_crates() -> Result<HashSet<String>> {
    let arguments = ["tree", "--package=dashr", "--edges=normal,no-proc-macro", "--prefix=none"];
    let output = cargo().args(arguments).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout)?;
    Ok(tree.lines().map(str::to_owned).collect())
}
