//! The command that tests a project, by what is at its top.

use std::path::Path;

use dashr_walk::read_small;

/// It blocks.
pub fn of_project(top: &Path) -> Option<String> {
    let has = |name: &str| top.join(name).exists();
    let text = |name: &str| read_small(&top.join(name)).unwrap_or_default();
    let makefile = text("Makefile");
    let has_target = |it: &&str| makefile.lines().any(|line| line.starts_with(&format!("{it}:")));
    if let Some(target) = ["check", "test"].into_iter().find(has_target) {
        return Some(format!("make {target}"));
    }
    let package: serde_json::Value =
        serde_json::from_str(&text("package.json")).unwrap_or_default();
    let script = package["scripts"]["test"].as_str().filter(|it| !it.contains("no test specified"));
    let known = [
        ("cargo test", has("Cargo.toml")),
        ("go test ./...", has("go.mod")),
        ("npm test", script.is_some()),
    ];
    if let Some((command, _)) = known.into_iter().find(|(_, applies)| *applies) {
        return Some(command.into());
    }
    let is_test = |name: &str| {
        name.starts_with("test") && name.ends_with(".py") || name.ends_with("_test.py")
    };
    let has_tests = |folder: &&str| {
        let mut entries = top.join(folder).read_dir().into_iter().flatten().flatten();
        entries.any(|it| it.file_name().to_str().is_some_and(is_test))
    };
    let is_configured =
        has("pytest.ini") || has("conftest.py") || text("pyproject.toml").contains("[tool.pytest");
    let folder =
        ["tests", "test", "."].into_iter().find(has_tests).or(is_configured.then_some("."))?;
    let python =
        [".venv/bin/python", "venv/bin/python"].into_iter().find(|it| has(it)).unwrap_or("python3");
    Some(format!(
        "if {python} -c 'import pytest' 2>/dev/null; then {python} -m pytest -q -p no:cacheprovider; \
         else {python} -m unittest discover -s {folder}; fi"
    ))
}
