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
    let lacks = |starts: &[&str]| !words.iter().any(|it| starts.iter().any(|start| has(it, start)));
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

/// A flag of one letter may follow others in its word, as in `sort -ro FILE`. `date -Iseconds` has a value.
fn has(word: &str, flag: &str) -> bool {
    let letters =
        word.strip_prefix('-').filter(|it| flag.len() == 2 && !it.starts_with(['-', 'I']));
    word.starts_with(flag) || letters.is_some_and(|it| it.contains(&flag[1..]))
}
