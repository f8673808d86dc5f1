//! A new plugin in Rust or Python. Its copy of the SDK is kept out of its repository.

use std::fs;

use camino::Utf8Path;
use dashr_sdk::{Code, Result};

use crate::files::failed;
use crate::python;

const SDK_FOLDER: &str = "dashr-sdk";
const SDK_MARK: &str =
    "# A copy of the DASHR SDK. `dashr plugin upgrade` replaces this whole folder.";
const SDK_FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const WORKSPACE_MANIFEST: &str = include_str!("../../Cargo.toml");

const TEMPLATES: [(&str, &str); 6] = [
    ("Cargo.toml", include_str!("../scaffold/Cargo.toml.in")),
    ("README.md", include_str!("../scaffold/README.md.in")),
    ("smoke.yml", include_str!("../scaffold/smoke.yml")),
    ("src/lib.rs", include_str!("../scaffold/lib.rs.in")),
    (".gitignore", "/dashr-sdk/\n/target/\n"),
    (".github/workflows/check.yml", include_str!("../scaffold/workflow.yml")),
];

const PYTHON_TEMPLATES: [(&str, &str); 4] = [
    (python::MAIN, include_str!("../scaffold/python/plugin.py")),
    ("test_plugin.py", include_str!("../scaffold/python/test_plugin.py")),
    ("smoke.yml", include_str!("../scaffold/smoke.yml")),
    (".gitignore", "/dashr_plugin/\n__pycache__/\n"),
];

/// The versions that the SDK was tested with. Cargo drops the rest at the first build.
const LOCKFILE: &str = include_str!("../../Cargo.lock");

/// Writes a plugin crate in a new or empty folder, and returns the plugin's name.
pub fn create(folder: &Utf8Path) -> Result<String> {
    let name = name_for(folder)?;
    refuse_used(folder)?;
    let library = format!("{}_plugin", name.replace('-', "_"));
    for (path, template) in TEMPLATES {
        let text = template.replace("{{name}}", &name).replace("{{library}}", &library);
        write(&folder.join(path), &text.replace("{{rust}}", env!("CARGO_PKG_RUST_VERSION")))?;
    }
    write(&folder.join("Cargo.lock"), LOCKFILE)?;
    write_sdk(&folder.join(SDK_FOLDER))?;
    Ok(name)
}

/// Writes a Python plugin in a new or empty folder, and returns its name.
pub fn create_python(folder: &Utf8Path) -> Result<String> {
    let name = python::name_for(&last_name(folder))?;
    refuse_used(folder)?;
    PYTHON_TEMPLATES.iter().try_for_each(|(path, text)| write(&folder.join(path), text))?;
    upgrade(folder).map(|()| name)
}

/// Gives a crate that wants a copy of the SDK and has none, as after a clone, this launcher's.
pub(crate) fn supply_sdk(folder: &Utf8Path) -> Result<bool> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
    let copy = folder.join(SDK_FOLDER);
    let is_missing = manifest.contains(&format!("\"{SDK_FOLDER}/core/sdk\"")) && !copy.exists();
    is_missing.then(|| write_sdk(&copy)).transpose().map(|it| it.is_some())
}

/// Writes this launcher's SDK in a plugin's folder, in place of any copy that is there.
pub fn upgrade(folder: &Utf8Path) -> Result<()> {
    if folder.join(python::MAIN).is_file() {
        return dashr_sidecar::python::library().into_iter().try_for_each(|(path, content)| {
            crate::files::replace(&folder.join(path.display().to_string()), content)
        });
    }
    if supply_sdk(folder)? {
        return Ok(());
    }
    let copy = folder.join(SDK_FOLDER);
    let manifest = fs::read_to_string(copy.join("Cargo.toml")).unwrap_or_default();
    if !manifest.contains(SDK_MARK) {
        return Err(Code::Config.error(format!(
            "{copy} is not a copy of the SDK; name a folder that `dashr plugin new` made"
        )));
    }
    let staging = crate::files::scratch_in(folder)?;
    let (new, old) = (staging.path.join("new"), staging.path.join("old"));
    write_sdk(&new)?;
    fs::rename(&copy, &old).map_err(failed("move", &copy))?;
    fs::rename(&new, &copy)
        .map_err(failed("write", &copy))
        .inspect_err(|_| drop(fs::rename(&old, &copy)))
}

/// Writes a preset that extends another, with examples in its comments.
pub fn create_preset(path: &Utf8Path, extends: &str) -> Result<()> {
    let is_word =
        extends.starts_with(char::is_alphabetic) && extends.chars().all(char::is_alphanumeric);
    let extends = if is_word { extends.into() } else { serde_json::to_string(extends)? };
    write(path, &include_str!("../scaffold/preset.yml.in").replace("{{extends}}", &extends))
}

fn refuse_used(folder: &Utf8Path) -> Result<()> {
    let mut entries = folder.read_dir_utf8().into_iter().flatten().flatten();
    if folder.is_file() || entries.any(|entry| entry.file_name() != ".git") {
        return Err(Code::Config.error(format!("{folder} is not empty; name a new folder")));
    }
    Ok(())
}

fn last_name(folder: &Utf8Path) -> String {
    let absolute = folder.canonicalize_utf8().unwrap_or_else(|_| folder.into());
    absolute.file_name().unwrap_or_default().into()
}

fn name_for(folder: &Utf8Path) -> Result<String> {
    let name = last_name(folder).to_lowercase().replace([' ', '.'], "-");
    let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '-' | '_');
    if !name.starts_with(|it: char| it.is_ascii_alphabetic()) || !name.chars().all(is_plain) {
        return Err(Code::Config.error(format!(
            "`{name}` cannot name a crate; start the folder's name with a letter, and use only \
             ASCII letters, digits, `-` and `_`"
        )));
    }
    let declaration = format!("name = \"{name}\"\n");
    if SDK_FILES.iter().any(|(path, text)| path.ends_with(".toml") && text.contains(&declaration)) {
        return Err(
            Code::Config.error(format!("`{name}` is a crate of the SDK; choose another name"))
        );
    }
    Ok(name)
}

fn write_sdk(folder: &Utf8Path) -> Result<()> {
    SDK_FILES.iter().try_for_each(|(path, text)| write(&folder.join(path), text))?;
    write(&folder.join("Cargo.toml"), &sdk_manifest())
}

/// The SDK's crates inherit from a workspace, so the copy is one: ours, less what they don't use.
fn sdk_manifest() -> String {
    let manifests = || SDK_FILES.iter().filter(|(path, _)| path.ends_with(".toml"));
    let is_inherited = |line: &str| {
        let name = line.split(' ').next().unwrap_or_default();
        let uses = [format!("\n{name}.workspace"), format!("\n{name} = {{ workspace")];
        manifests().any(|(_, text)| uses.iter().any(|it| text.contains(it)))
    };
    let mut manifest =
        format!("{SDK_MARK}\n[workspace]\nresolver = \"3\"\nmembers = [\"core/*\"]\n");
    let mut table = "";
    for line in WORKSPACE_MANIFEST.lines().filter(|line| !line.starts_with('#')) {
        let is_heading = line.starts_with('[');
        table = if is_heading { line } else { table };
        let is_unused = table == "[workspace.dependencies]" && !is_heading && !is_inherited(line);
        if table.starts_with("[workspace.") && !is_unused {
            manifest.extend([line, "\n"]);
        }
    }
    manifest
}

fn write(path: &Utf8Path, text: &str) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, text)).map_err(failed("write", path))
}
