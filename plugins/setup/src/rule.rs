//! One rule, such as `Bash(git push:*)`, and the deeds that it is about.

use dashr_conventions::Places;
use dashr_conventions::tools::{fits, names};
use dashr_sdk::prelude::*;
use globset::{GlobBuilder, GlobMatcher};

use crate::action::{Action, absolute, real};
use crate::shell::Line;

const READERS: [&str; 3] = ["Read", "Glob", "Grep"];
const WRITERS: [&str; 4] = ["Edit", "Write", "MultiEdit", "NotebookEdit"];

#[derive(Clone)]
pub struct Rule {
    pub text: String,
    tool: String,
    specifier: Option<String>,
    /// For a rule about files: absolute globs.
    paths: Vec<GlobMatcher>,
    /// A rule that narrows is read widely, and one that allows is read narrowly.
    narrows: bool,
}

/// Where the paths of a rule start.
pub struct Anchor<'a> {
    pub places: &'a Places,
    /// What `/x` starts from.
    pub root: Utf8PathBuf,
}

/// One thing that an action does. A command line has several.
pub struct Deed {
    pub tool: String,
    pub subject: Subject,
}

pub enum Subject {
    Nothing,
    Command { text: String, spellings: Vec<String>, only_reads: bool },
    File { named: Utf8PathBuf, real: Utf8PathBuf },
    Name(String),
}

impl Rule {
    pub fn parse(text: &str, anchor: &Anchor, narrows: bool) -> Result<Self> {
        let text = text.trim();
        let wrong = |why: &str| Code::Config.error(format!("the rule `{text}` {why}"));
        let (tool, specifier) = match text.split_once('(') {
            Some((tool, rest)) => {
                let specifier =
                    rest.strip_suffix(')').ok_or_else(|| wrong("lacks its last `)`"))?;
                (tool.trim(), Some(specifier.trim()).filter(|it| !matches!(*it, "" | "*")))
            }
            None => (text, None),
        };
        if tool.is_empty() || !tool.chars().all(|it| it.is_alphanumeric() || "_-*.:".contains(it)) {
            return Err(wrong("names no tool; write it like Bash(git push:*) or Read(./.env)"));
        }
        let (text, tool) = (text.to_owned(), tool.to_owned());
        // A command that is copied from a web page brings spaces that no shell would split at.
        let is_command = names(&tool, "Bash");
        let specifier = specifier.map(|it| {
            it.replace(|it: char| is_command && it.is_whitespace() && !it.is_ascii(), " ")
        });
        let mut rule = Self { text, tool, specifier, paths: Vec::new(), narrows };
        if let Some(pattern) =
            rule.specifier.as_deref().filter(|_| rule.is_for(&READERS) || rule.is_for(&WRITERS))
        {
            let compile = |glob: &String| GlobBuilder::new(glob).literal_separator(true).build();
            let globs = anchor.globs(pattern, narrows);
            let globs = globs.iter().map(|glob| compile(glob).map(|it| it.compile_matcher()));
            let globs = globs.collect::<Result<_, _>>();
            rule.paths =
                globs.map_err(|error| wrong(&format!("has no valid path: {}", error.kind())))?;
        }
        Ok(rule)
    }

    /// The files that nothing may read, if it denies them.
    pub fn unreadable(&self) -> impl Iterator<Item = String> {
        self.paths.iter().filter(|_| names(&self.tool, "Read")).map(|it| it.glob().to_string())
    }

    /// Whether a cell can do by itself what it is about.
    pub fn concerns_cells(&self) -> bool {
        self.is_for(&["Bash"]) || self.is_for(&WRITERS)
    }

    pub fn covers(&self, Deed { tool, subject }: &Deed) -> bool {
        let tool = tool.as_str();
        let is_of_kin = match &self.specifier {
            Some(_) if WRITERS.contains(&tool) => self.is_for(&WRITERS),
            None if WRITERS.contains(&tool) => self.is_for(&["Edit"]),
            _ => READERS.contains(&tool) && self.is_for(&["Read"]),
        };
        if !(is_of_kin || names(&self.tool, tool)) {
            return false;
        }
        let Some(specifier) = &self.specifier else { return true };
        let has = |path: &Utf8Path| {
            path.ancestors().any(|it| self.paths.iter().any(|glob| glob.is_match(it)))
        };
        match subject {
            Subject::Nothing => false,
            Subject::Command { text, spellings, .. } => {
                let others = spellings.iter().filter(|_| self.narrows);
                others.chain([text]).any(|command| fits_command(specifier, command))
            }
            Subject::File { named, real } => has(real) || self.narrows && has(named),
            Subject::Name(name) => {
                let pattern = specifier.strip_prefix("domain:").unwrap_or(specifier);
                fits_command(&pattern.trim().to_lowercase(), &name.to_lowercase())
            }
        }
    }

    fn is_for(&self, tools: &[&str]) -> bool {
        tools.iter().any(|tool| names(&self.tool, tool))
    }
}

/// A last ` *` or `:*` needs the end of a word before it.
fn fits_command(pattern: &str, command: &str) -> bool {
    match pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *")) {
        Some(start) => fits(start, command) || fits(&format!("{start} *"), command),
        None => fits(pattern, command),
    }
}

impl Anchor<'_> {
    /// A pattern in gitignore's manner, as absolute globs.
    fn globs(&self, pattern: &str, narrows: bool) -> Vec<String> {
        let Places { workspace, user, .. } = self.places;
        let whole = pattern.trim_end_matches('/');
        let bare = whole.strip_suffix("/**").filter(|it| !it.is_empty()).unwrap_or(whole);
        let (starts, rest) = if let Some(rest) = bare.strip_prefix("//") {
            (vec!["/".into()], rest.to_owned())
        } else if let Ok(rest) = Utf8Path::new(bare).strip_prefix("~") {
            (user.iter().cloned().collect(), rest.to_string())
        } else if let Some(rest) = bare.strip_prefix('/') {
            (vec![self.root.clone()], rest.to_owned())
        } else {
            // Whoever wrote a project's rule thought of its top, wherever the agent is started.
            let top = Some(self.root.clone()).filter(|it| narrows && workspace.starts_with(it));
            let is_anywhere = bare != "." && !bare.contains('/') && (narrows || bare == whole);
            let rest = if is_anywhere { format!("**/{bare}") } else { bare.to_owned() };
            (top.into_iter().chain([workspace.clone()]).collect::<Vec<_>>(), rest)
        };
        let glob = |start: &Utf8PathBuf| {
            absolute(globset::escape(real(start).as_str()).as_ref(), &format!("./{rest}"))
        };
        let mut globs: Vec<String> = starts.iter().map(|start| glob(start).into()).collect();
        globs.dedup();
        globs
    }
}

impl Deed {
    pub fn all(action: &Action) -> Vec<Self> {
        let deed = |tool: &str, subject| Self { tool: tool.into(), subject };
        let file = |cwd: &Utf8Path, path: &str| {
            let named = absolute(cwd, path);
            Subject::File { real: real(&named), named }
        };
        let name = |key| Subject::Name(action.text(key).unwrap_or_default().into());
        let subject = match action.tool.as_str() {
            "Bash" => {
                let line = Line::parse(action.text("command").unwrap_or_default());
                let cwd = action.cwd.join(action.text("workdir").unwrap_or_default());
                let parts = line.parts.into_iter().map(|it| Subject::Command {
                    text: it.text,
                    spellings: it.spellings,
                    only_reads: it.only_reads,
                });
                // No rule but a bare `Bash` allows a line that is unclear.
                let (text, only_reads) = (String::new(), !line.is_unclear);
                let whole = Subject::Command { text, spellings: line.wholes, only_reads };
                let commands = parts.chain([whole]).map(|subject| deed("Bash", subject));
                let targets = line.targets.iter().filter(|it| !it.starts_with("/dev/"));
                return commands.chain(targets.map(|it| deed("Write", file(&cwd, it)))).collect();
            }
            "Read" | "Write" | "Edit" => {
                file(&action.cwd, action.text("file_path").unwrap_or_default())
            }
            "Glob" | "Grep" => file(&action.cwd, action.text("path").unwrap_or(".")),
            "WebFetch" => {
                let url = action.text("url").unwrap_or_default().trim();
                let url =
                    url::Url::parse(url).or_else(|_| url::Url::parse(&format!("https://{url}")));
                let host =
                    url.ok().and_then(|url| Some(url.host_str()?.trim_end_matches('.').into()));
                Subject::Name(host.unwrap_or_default())
            }
            "Agent" => name("subagent_type"),
            "Skill" => name("skill"),
            _ => Subject::Nothing,
        };
        vec![deed(&action.tool, subject)]
    }
}
