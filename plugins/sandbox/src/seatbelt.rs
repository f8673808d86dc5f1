//! Confinement on macOS: the rules as a Seatbelt profile, and a probe that they hold.
//!
//! The last rule that matches decides. Paths are parameters, so none is ever part of the text.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};

use dashr_sdk::prelude::*;

use crate::plan::{Files, Rules};

/// By its full path, as `PATH` may lead into the workspace.
pub const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// A script that tries to make each of its arguments.
pub const TRY_WRITES: &str = r#"for file in "$@"; do (: > "$file") 2> /dev/null; done"#;

const CONFINED: &str = include_str!("seatbelt/confined.sb");
const ONLINE: &str = include_str!("seatbelt/online.sb");
const ONLY_OFFLINE: &str = include_str!("seatbelt/only-offline.sb");

/// What runs a program under these rules, and still lacks its arguments.
pub fn command(sandbox_exec: &Utf8Path, rules: &Rules, program: &str) -> Command {
    let profile = match &rules.files {
        Some(files) => Profile::confined(files, rules.is_offline),
        None if rules.is_offline => Profile { text: ONLY_OFFLINE.into(), parameters: Vec::new() },
        None => return Command::new(program),
    };
    let mut command = Command::new(sandbox_exec);
    command.arg("-p").arg(profile.text).args(profile.parameters).args(["--", program]);
    command
}

/// Fails unless a confined shell can write where it may, and nowhere else.
pub fn probe(sandbox_exec: &Utf8Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let outside = Utf8PathBuf::try_from(folder.path().canonicalize()?);
    let outside = outside.map_err(|error| error.into_io_error())?;
    let (open, protected) = (outside.join("open"), outside.join("open/protected"));
    fs::create_dir_all(&protected)?;
    let attempts = [&open, &protected, &outside].map(|folder| folder.join("probe"));
    let files = Files { writable: vec![open], protected: vec![protected], ..Files::default() };
    let mut shell =
        command(sandbox_exec, &Rules { files: Some(files), ..Rules::default() }, "/bin/sh");
    let ran = shell.args(["-c", TRY_WRITES, "sh"]).args(&attempts).stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| Error::from(error).context(sandbox_exec))?;
    match attempts.map(|file| file.exists()) {
        [true, false, false] => Ok(()),
        [false, false, false] => {
            let said = dashr_sdk::text::headline(&String::from_utf8_lossy(&ran.stderr), 300);
            Err(Code::Failed.error(format!("it runs nothing, as inside another sandbox: {said}")))
        }
        _ => Err(Code::Failed.error("a forbidden write got through")),
    }
}

struct Profile {
    text: String,
    parameters: Vec<String>,
}

/// Of two rules for one path, the later here wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Grant {
    Shared,
    Writable,
    Protected,
}

impl Profile {
    fn confined(files: &Files, is_offline: bool) -> Self {
        let text = [CONFINED, if is_offline { "" } else { ONLINE }].concat();
        let mut profile = Self { text, parameters: Vec::new() };
        // In this order a folder comes before all that is in it, so the nearest rule decides.
        let mut grants = BTreeSet::new();
        grants.extend(files.shared.iter().map(|path| (path, Grant::Shared)));
        grants.extend(files.writable.iter().chain(&files.copies).map(|it| (it, Grant::Writable)));
        grants.extend(files.protected.iter().map(|path| (path, Grant::Protected)));
        for (path, grant) in grants {
            match grant {
                Grant::Shared => profile.add("SHARED", path, "(allow file-write* (subpath @))"),
                Grant::Writable => profile.add(
                    "WRITABLE",
                    path,
                    "(allow file-write* (subpath @))\n\
                     (allow network-bind network-inbound (local unix-socket (subpath @)))\n\
                     (allow network-outbound (remote unix-socket (subpath @)))",
                ),
                Grant::Protected => profile.add(
                    "PROTECTED",
                    path,
                    "(deny file-write* (literal @) (subpath @))\n\
                     (deny network-outbound (remote unix-socket (subpath @)))",
                ),
            }
        }
        for path in &files.sockets {
            profile.add(
                "SOCKET",
                path,
                "(allow network-outbound (remote unix-socket (subpath @)))",
            );
        }
        for path in &files.hidden {
            // A prefix also covers `NAME.new`, which is about to be renamed over it.
            profile.add("HIDDEN", path, "(deny file-read* file-write* (prefix @))");
        }
        // Moving a folder would take what is in it out from under its rule.
        let guarded = files.protected.iter().chain(&files.hidden);
        for path in guarded.flat_map(|path| path.ancestors().skip(1)).collect::<BTreeSet<_>>() {
            profile.add("PINNED", path, "(deny file-write-unlink (literal @))");
        }
        profile
    }

    /// Appends rules in which `@` stands for a path.
    fn add(&mut self, kind: &str, path: &Utf8Path, rules: &str) {
        let name = format!("{kind}_{}", self.parameters.len());
        self.text += &(rules.replace('@', &format!("(param \"{name}\")")) + "\n");
        self.parameters.push(format!("-D{name}={path}"));
    }
}
