//! Takes a command line apart, as a shell would.

mod harmless;

use tree_sitter::{Node, Parser};

/// Each runs the rest of its words. The second text has its flags that take a value.
const WRAPPERS: [(&str, &str); 13] = [
    ("builtin", ""),
    ("command", ""),
    ("nice", "n"),
    ("nohup", ""),
    ("stdbuf", "ioe"),
    ("time", ""),
    ("timeout", "sk"),
    ("xargs", "aEdILnPs"),
    ("doas", "u"),
    ("env", "uC"),
    ("exec", "a"),
    ("setsid", ""),
    ("sudo", "ugC"),
];
/// So many of the wrappers, from the first, change nothing that an `allow` rule is about.
const TRANSPARENT: usize = 8;
const SHELLS: [&str; 5] = ["bash", "dash", "ksh", "sh", "zsh"];
const MAX_NESTING: usize = 8;

#[derive(Default)]
pub struct Line {
    /// Every command in it, however deep.
    pub parts: Vec<Part>,
    /// The line and its pipelines, as they are written.
    pub wholes: Vec<String>,
    /// The files that it redirects output to.
    pub targets: Vec<String>,
    /// Whether it may do more than these show.
    pub is_unclear: bool,
}

pub struct Part {
    /// Its words, less the wrappers that change nothing. An `allow` rule must fit this.
    pub text: String,
    /// What else it amounts to. It is enough for `deny` or `ask` to fit one of these.
    pub spellings: Vec<String>,
    pub only_reads: bool,
}

impl Line {
    pub fn parse(source: &str) -> Self {
        let mut line = Self::default();
        line.add(source, 0);
        line
    }

    fn add(&mut self, source: &str, nesting: usize) {
        self.wholes.push(source.trim().to_owned());
        let mut parser = Parser::new();
        let is_ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let tree = (is_ready && nesting < MAX_NESTING).then(|| parser.parse(source, None));
        let Some(tree) = tree.flatten() else { return self.is_unclear = true };
        self.is_unclear |= tree.root_node().has_error();
        let (mut pending, mut cursor) = (vec![tree.root_node()], tree.walk());
        while let Some(node) = pending.pop() {
            let children: Vec<_> = node.named_children(&mut cursor).collect();
            match node.kind() {
                "command" => self.add_command(node, &children, source, nesting),
                "pipeline" => self.wholes.push(source[node.byte_range()].to_owned()),
                "file_redirect" => self.add_redirect(node, source),
                // It can change what any later command does, as `PATH=.` would.
                "variable_assignment" => {
                    let name = source[node.byte_range()].split('=').next().unwrap_or_default();
                    self.is_unclear |=
                        name == "PATH" || name.contains("LD_") || name.starts_with("GIT_");
                }
                _ => {}
            }
            pending.extend(children.into_iter().rev());
        }
    }

    fn add_command(&mut self, node: Node, children: &[Node], source: &str, nesting: usize) {
        let mut nodes: Vec<_> =
            children.iter().filter(|it| !it.kind().ends_with("_redirect")).copied().collect();
        // In `a && git > log push`, the parser gives the last word to a redirection of the whole.
        let is_ended_by_it = |it: &Node| it.end_byte() == node.end_byte();
        let around =
            std::iter::successors(node.parent(), Node::parent).find(|it| !is_ended_by_it(it));
        if let Some(statement) = around.filter(|it| it.kind() == "redirected_statement") {
            for redirect in statement.named_children(&mut node.walk()) {
                nodes.extend(
                    redirect.children_by_field_name("destination", &mut node.walk()).skip(1),
                );
            }
        }
        let words: Vec<_> = nodes.iter().map(|it| unquoted(&source[it.byte_range()])).collect();
        let assignments = nodes.iter().take_while(|it| it.kind() == "variable_assignment").count();
        let (mut allowed, mut rest) = (&words[..], &words[assignments..]);
        let mut spellings = vec![source[node.byte_range()].to_owned(), words.join(" ")];
        while let Some(program) = rest.first().map(|it| name_of(it)) {
            spellings.extend([rest.join(" "), plainly(program, &rest[1..])]);
            if let Some(script) = script_of(program, &rest[1..]) {
                self.add(&script, nesting + 1);
                break;
            }
            let Some((index, inner)) = unwrapped(program, &rest[1..]) else { break };
            let is_plain = program != "xargs" || inner.len() + 1 == rest.len();
            if index < TRANSPARENT && is_plain && allowed.len() == rest.len() {
                allowed = inner;
            }
            rest = inner;
        }
        let is_fed = words.iter().any(|word| word == "xargs");
        let only_reads = harmless::only_reads(allowed) && !is_fed;
        self.parts.push(Part { text: allowed.join(" "), spellings, only_reads });
    }

    fn add_redirect(&mut self, node: Node, source: &str) {
        let Some(target) = node.child_by_field_name("destination") else { return };
        let (operator, written) =
            (&source[node.start_byte()..target.start_byte()], &source[target.byte_range()]);
        let is_descriptor =
            operator.trim_end().ends_with('&') && (target.kind() == "number" || written == "-");
        if operator.contains('>') && !is_descriptor && target.kind() != "process_substitution" {
            self.is_unclear |= written.contains(['$', '`', '*']);
            self.targets.push(unquoted(written));
        }
    }
}

fn unquoted(word: &str) -> String {
    shlex::split(word).filter(|words| words.len() == 1).map_or(word.to_owned(), |it| it.concat())
}

fn name_of(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// A command with its program by name, and without git's own options before its subcommand.
fn plainly(program: &str, mut arguments: &[String]) -> String {
    while let [option, rest @ ..] = arguments
        && program == "git"
        && option.starts_with('-')
    {
        let takes_value = ["-C", "-c", "--git-dir", "--work-tree"].contains(&option.as_str());
        arguments = rest.get(usize::from(takes_value)..).unwrap_or_default();
    }
    [program].into_iter().chain(arguments.iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
}

/// The code that a shell or `eval` is given.
fn script_of(program: &str, arguments: &[String]) -> Option<String> {
    let gives_code = |it: &String| it.starts_with('-') && !it.starts_with("--") && it.contains('c');
    match program {
        "eval" => Some(arguments.join(" ")),
        _ if SHELLS.contains(&program) => {
            arguments.get(arguments.iter().position(gives_code)? + 1).cloned()
        }
        _ => None,
    }
}

/// Which wrapper a program is, and the command that it runs.
fn unwrapped<'a>(program: &str, mut words: &'a [String]) -> Option<(usize, &'a [String])> {
    let index = WRAPPERS.iter().position(|(name, _)| *name == program)?;
    while let [word, rest @ ..] = words {
        words = match word.strip_prefix('-') {
            Some("v" | "V") if program == "command" => return None,
            Some(flag) if flag.len() == 1 && WRAPPERS[index].1.contains(flag) => rest.get(1..)?,
            Some(_) => rest,
            None if word.starts_with(|it: char| it.is_ascii_digit()) && program == "timeout" => {
                rest
            }
            None if word.contains('=') && index >= TRANSPARENT => rest,
            None => return Some((index, words)),
        };
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_however_it_is_joined_and_wrapped() {
        let ways = [
            "true && @",
            "false || @",
            "true; @",
            "echo | @",
            "echo |& @",
            "true & @",
            "true\n@",
            "(@)",
            "{ @; }",
            "echo $(@)",
            "echo \"$(@)\"",
            "if true; then @; fi",
            "for i in 1; do @; done",
            "cat <(@)",
            "@ > log",
            "! @",
        ];
        let forms = [
            "git push",
            "'git' \"push\"",
            "A=1 git push",
            "timeout -s KILL 5 git push",
            "/usr/bin/git push",
            "sudo -u me env A=1 nice -n 3 git push",
            "git -C a -c b=c push",
            "bash -lc 'git push'",
            "eval git push",
            "git 2>/dev/null push",
            "xargs -n 1 git push",
            "git \\\n  push",
        ];
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..500 {
            let mut source = random.choice(forms).unwrap().to_owned();
            let has_redirect = source.contains('>');
            for _ in 0..random.usize(..3) {
                let way = random.choice(ways).unwrap();
                if !(has_redirect && way.contains('!')) {
                    source = format!("( {} )", way.replace('@', &format!(" {source} ")));
                }
            }
            let parts = Line::parse(&source).parts;
            assert!(
                parts.iter().any(|it| it.spellings.iter().any(|it| it == "git push")),
                "{source}"
            );
        }
    }

    #[test]
    fn text_that_only_mentions_a_command_is_none() {
        for source in
            ["echo 'git push'", "cat <<'E'\ngit push\nE", "true # git push", "command -v git"]
        {
            let line = Line::parse(source);
            assert!(!line.is_unclear && line.parts.iter().all(|it| it.only_reads), "{source}");
        }
    }

    #[test]
    fn only_a_redirection_to_a_file_is_a_target() {
        let line = Line::parse("a > 'b c' 2>&1 < d; e >> f &> g >&2");
        assert_eq!(line.targets, ["b c", "f", "g"]);
    }
}
