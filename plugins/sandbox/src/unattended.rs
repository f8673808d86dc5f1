//! Nobody is at the terminal of a cell or a command, so nothing may wait for a person.

use dashr_sdk::sandbox::Process;

/// Each outranks the user's settings. An editor leaves the text as it is, and a prompt fails.
const SETTINGS: [(&str, &str); 18] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GH_EDITOR", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("HGEDITOR", "true"),
    ("JJ_EDITOR", "true"),
    ("SVN_EDITOR", "true"),
    ("PAGER", "cat"),
    ("AWS_PAGER", ""),
    ("GH_PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("GCM_INTERACTIVE", "never"),
    ("GIT_ASKPASS", ""),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];
/// With this, gpg would ask for a passphrase on the terminal that DASHR itself is drawing on.
const TERMINAL: &str = "GPG_TTY";

pub fn apply(process: &mut Process) {
    for (name, value) in SETTINGS {
        process.env.entry(name.into()).or_insert_with(|| value.into());
    }
    process.env_remove.push(TERMINAL.into());
}
