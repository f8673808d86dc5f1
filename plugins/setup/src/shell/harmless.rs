//! The commands that only read, and so need no rule.

const PROGRAMS: [&str; 35] = [
    ":", "[", "basename", "cat", "cd", "cmp", "cut", "df", "diff", "dirname", "du", "echo",
    "false", "grep", "head", "id", "jq", "ls", "nl", "printf", "pwd", "readlink", "realpath",
    "set", "sleep", "stat", "tail", "test", "tr", "true", "type", "uname", "wc", "which", "whoami",
];
/// These only read unless an argument starts with one of the texts beside them.
const UNLESS: [(&str, &[&str]); 4] = [
    ("date", &["-s", "--s"]),
    ("find", &["-delete", "-exec", "-fls", "-fprint", "-ok"]),
    ("rg", &["--pre", "--hostname-bin"]),
    ("sort", &["-o", "--o", "--compress"]),
];
const OF_GIT: [&str; 9] =
    ["blame", "describe", "diff", "log", "ls-files", "rev-parse", "shortlog", "show", "status"];

pub fn only_reads(words: &[String]) -> bool {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let lacks =
        |starts: &[&str]| !words.iter().any(|it| starts.iter().any(|start| it.starts_with(start)));
    match words[..] {
        [] | ["command", "-v" | "-V", ..] => true,
        ["git", "branch"] | ["git", "branch", "--show-current" | "-a" | "-r" | "-v"] => true,
        ["git", subcommand, ..] => {
            OF_GIT.contains(&subcommand) && lacks(&["--output", "--ext-diff"])
        }
        [program, ..] => {
            PROGRAMS.contains(&program) || UNLESS.iter().any(|it| it.0 == program && lacks(it.1))
        }
    }
}
