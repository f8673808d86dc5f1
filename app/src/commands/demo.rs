//! `dashr demo`: the real stack on a scratch project, with a scripted model.

use std::process::ExitCode;

use anyhow::{Context, Result};
use camino::Utf8Path;

use crate::flags::Flags;
use crate::run::{self, Style, Task};
use crate::{diagnostics, tui};

macro_rules! embedded {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../../demo/", $path)))),*] };
}

const FILES: [(&str, &str); 6] = embedded![
    "preset.yml",
    "replies.yml",
    "project/tides.py",
    "project/test_tides.py",
    "project/logs/east.txt",
    "project/logs/west.txt",
];

const TASK: &str =
    "The tests of this project fail. Fix them, and tell me what the harbour logs report.";

pub async fn run() -> Result<ExitCode> {
    let scratch = tempfile::Builder::new()
        .prefix("dashr-demo-")
        .tempdir()
        .context("cannot make a scratch folder")?;
    let root = Utf8Path::from_path(scratch.path())
        .context("set TMPDIR to a folder whose path is UTF-8")?;
    std::fs::create_dir_all(root.join("project/logs"))?;
    for (path, text) in FILES {
        std::fs::write(root.join(path), text).context("cannot write the demo's project")?;
    }

    // Only the Python environment is shared with real runs. The demo leaves no session behind.
    let mut paths = dashr_host::paths(Some(&root.join("project")))?;
    paths.home = root.join("home");
    let flags = Flags {
        preset: Some(root.join("preset.yml").into()),
        model: Some(format!("script/{}", root.join("replies.yml"))),
        ..Flags::default()
    };
    diagnostics::line(format_args!(
        "This demo's model is scripted: its replies are canned, and no key is needed. The kernel,\n\
         the tools, the sandbox and every result are real."
    ));
    let code = if tui::has_terminal() {
        let start = tui::Start { prompt: Some(TASK.into()), is_brief: true, images: Vec::new() };
        tui::run(paths, flags, start).await?
    } else {
        diagnostics::line(format_args!("\n> {TASK}\n"));
        let task = async { Ok(Task::new(TASK)) };
        run::perform(flags.options(paths)?, task, Style::Cells, None).await?
    };
    if code == ExitCode::SUCCESS {
        diagnostics::line("\nFor a real model, run `dashr login PROVIDER` and then `dashr`.");
    }
    Ok(code)
}
