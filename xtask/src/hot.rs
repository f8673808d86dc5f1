//! `cargo xtask hot-functions`: the functions that a short run calls, for `app/build.rs`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use dashr_testbed::{Bed, DONE, call, cell, json, say, script};

use crate::project::{self, cargo, root};

/// A name is matched by its start, and this much tells most apart.
const NAME_BYTES: usize = 80;
/// What starts the hash at the end of a name, which changes with every build.
const HASH: &str = "17h";

#[derive(clap::Args)]
pub struct Args {
    /// Trace this release binary, which must have its symbols, instead of building one
    #[arg(long, value_name = "PATH")]
    dashr: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let binary = args.dashr.map_or_else(build_with_symbols, |path| Ok(path.canonicalize()?))?;
    let bed = Bed::new(&binary);
    bed.dashr(&["setup"]).exits(0);
    bed.write("a.txt", "one line\n");
    project::run(bed.program("git").args(["init", "--quiet"]))?;
    let steps = [
        ("rlm", cell("(await read('a.txt'))['text']")),
        ("standard", call("read", json!({ "file_path": "a.txt" }))),
    ];
    let mut names = BTreeSet::new();
    for (preset, step) in steps {
        let trace = bed.home.join("trace");
        let mut valgrind = bed.program("valgrind");
        valgrind.args(["--tool=callgrind", "--demangle=no", "--compress-strings=no"]);
        valgrind.arg(format!("--callgrind-out-file={}", trace.display())).arg(&binary);
        // Valgrind hides Landlock.
        valgrind.args(["run", "--sandbox=danger-full-access", "--preset", preset, "Read it."]);
        bed.model.play(script([step, say(DONE)]));
        let run = bed.spawn(valgrind.args(bed.model_flags())).wait().exits(0);
        ensure!(run.results().concat().contains("one line"), "the file was not read");
        names.extend(fs::read_to_string(trace)?.lines().filter_map(start_of_name));
    }
    ensure!(!names.is_empty(), "{} has no symbols", binary.display());
    Ok(fs::write(root().join("app/hot-functions.txt"), String::from_iter(names))?)
}

fn build_with_symbols() -> Result<PathBuf> {
    let arguments = ["rustc", "--release", "--package=dashr", "--bin=dashr", "--", "-Cstrip=none"];
    project::run(cargo().args(arguments))?;
    Ok(project::target().join("release/dashr"))
}

/// Of the Rust function on a line of the trace, if there is one.
fn start_of_name(line: &str) -> Option<String> {
    // Callgrind adds `'2` to a recursive call.
    let name = line.strip_prefix("fn=")?.split('\'').next()?;
    let name = match name.get(..2)? {
        "_Z" => name.rsplit_once(HASH)?.0,
        "_R" => name,
        _ => return None,
    };
    Some(format!("{}\n", name.get(..NAME_BYTES).unwrap_or(name)))
}
