//! `dashr plugin check`: one cell of the compatibility matrix.
//!
//! Each plugin gets a trial in a process of its own, with a scratch home and workspace. So a crash
//! is a verdict, and whatever is left running has only one possible cause.

mod leaks;
mod scenario;
mod trial;

use std::fs::{self, File};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_preset::suggest;
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result, text};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

pub use trial::trial;

use crate::npm::{self, curated};
use crate::source::Built;
use crate::{Npm, Profile, Source, Store, files, install};

/// Long enough to build the kernel's Python environment on a slow connection.
const TRIAL_TIME_LIMIT: Duration = Duration::from_secs(900);
const VERDICT_FILE: &str = "verdict.json";
const SUBJECT_FILE: &str = "subject.json";

/// Something that can be checked, with its library built.
pub struct Candidate(Kind);

enum Kind {
    Named(Subject),
    Library(Source, Built),
    Npm(Npm),
    Unknown(String, String),
}

/// What a trial is of.
#[derive(Clone, Serialize, Deserialize)]
enum Subject {
    Plugin(String),
    /// A name, or an absolute path.
    Preset(String),
}

/// How one plugin or preset did in one core.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    /// The plugin's or the preset's name, or the source of a library that did not load.
    pub name: String,
    /// The `dashr` binary.
    pub core: Utf8PathBuf,
    /// In a word.
    pub outcome: Outcome,
    /// The steps that it got through.
    pub passed: Vec<String>,
    /// Why it did not pass.
    pub reason: Option<String>,
    /// For a dsh plugin: where it runs, and what it asks for in vain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Every step worked.
    Pass,
    /// It was accepted, and then did not work.
    Fail,
    /// The core would not take it.
    Refused,
    /// Nothing was tried.
    NotRun,
}

impl Candidate {
    /// Looks for a bundled plugin, a crate's folder, an added plugin, a preset and any other
    /// source, in that order. A crate is built now. `dsh` is the release for an npm package.
    pub async fn find(paths: &Paths, text: &str, dsh: Option<&str>) -> Result<Self> {
        if let Some(source) = Npm::parse(text, dsh)? {
            return Ok(Self(Kind::Npm(source)));
        }
        let bundled: Vec<_> = dashr_sdk::linked().into_iter().map(|it| it.manifest.name).collect();
        let added: Vec<_> = Store::new(&paths.home).list()?.into_iter().map(|it| it.name).collect();
        let (presets, path) = (crate::finder(paths).names(), Utf8Path::new(text));
        let is_among = |names: &[String]| names.iter().any(|name| name == text);
        let is_crate = path.join("Cargo.toml").is_file();
        let kind = if is_among(&bundled) || is_among(&added) && !is_crate {
            Kind::Named(Subject::Plugin(text.into()))
        } else if is_among(&presets) && !is_crate {
            Kind::Named(Subject::Preset(text.into()))
        } else if matches!(path.extension(), Some("yml" | "yaml")) {
            Kind::Named(Subject::Preset(camino::absolute_utf8(path)?.into()))
        } else if path.exists() || text.contains(['/', ':']) {
            let source = Source::parse(text)?;
            let built = source.build(paths, Profile::Dev).await?;
            Kind::Library(source, built)
        } else {
            let hint =
                suggest(text, bundled.iter().chain(&added).chain(&presets).map(String::as_str));
            Kind::Unknown(
                text.into(),
                format!("this dashr has no plugin or preset `{text}`; {hint}"),
            )
        };
        Ok(Self(kind))
    }

    /// A verdict for each of its plugins, in this launcher.
    pub async fn check(&self, paths: &Paths) -> Result<Vec<Verdict>> {
        let untried = |name: &str, outcome, reason: &str| {
            Ok(vec![Verdict::untried(name, &paths.launcher, outcome, reason)])
        };
        let (source, built) = match &self.0 {
            Kind::Named(subject) => return Ok(vec![check_named(paths, subject).await?]),
            Kind::Npm(source) => return Ok(vec![check_npm(paths, source).await?]),
            Kind::Unknown(name, reason) => return untried(name, Outcome::NotRun, reason),
            Kind::Library(source, built) => (source, built),
        };
        let added = match install::entries(paths, source, built).await {
            Ok(added) => added,
            Err(error) => {
                let reason =
                    error.message.split_once(" is refused: ").map_or(&*error.message, |it| it.1);
                return untried(&source.label(), Outcome::Refused, reason);
            }
        };
        let mut verdicts = Vec::new();
        for plugin in &added {
            let subject = Subject::Plugin(plugin.name.clone());
            let stock = async |it: &Paths| Store::new(&it.home).insert(&built.library, &added);
            verdicts.push(try_out(paths, &subject, stock).await?);
        }
        Ok(verdicts)
    }

    /// The verdicts of another `dashr` binary, which is given the library as it was built here.
    pub async fn check_in(&self, core: &Utf8Path) -> Vec<Verdict> {
        let (argument, name) = match &self.0 {
            Kind::Named(subject) => (subject.text().into(), subject.text().into()),
            Kind::Npm(source) => (source.label(), source.label()),
            Kind::Unknown(name, _) => (name.clone(), name.clone()),
            Kind::Library(source, built) => (built.library.to_string(), source.label()),
        };
        let mut check = Command::new(core);
        check.args(["plugin", "check", "--json", &argument]).stdin(Stdio::null());
        if let Kind::Npm(source) = &self.0 {
            check.args(["--dsh", &source.release]);
        }
        let answer = match check.kill_on_drop(true).output().await {
            Err(error) => Err(format!("{core} cannot be run: {error}")),
            Ok(output) => serde_json::from_slice::<Vec<Verdict>>(&output.stdout).map_err(|_| {
                let said = text::headline(&String::from_utf8_lossy(&output.stderr), 300);
                format!("{core} gave no verdict ({}); is it a dashr binary? {said}", output.status)
            }),
        };
        let relabel = |it: Verdict| Verdict {
            name: if it.name == argument { name.clone() } else { it.name },
            core: core.into(),
            ..it
        };
        match answer {
            Ok(verdicts) => verdicts.into_iter().map(relabel).collect(),
            Err(reason) => vec![Verdict::untried(&name, core, Outcome::NotRun, reason.trim())],
        }
    }
}

impl Verdict {
    fn untried(name: &str, core: &Utf8Path, outcome: Outcome, reason: &str) -> Self {
        Self {
            name: name.into(),
            core: core.into(),
            outcome,
            passed: Vec::new(),
            reason: Some(reason.into()),
            notes: Vec::new(),
        }
    }
}

impl Subject {
    fn text(&self) -> &str {
        let (Self::Plugin(text) | Self::Preset(text)) = self;
        text
    }
}

async fn check_named(paths: &Paths, subject: &Subject) -> Result<Verdict> {
    let stock = async |scratch: &Paths| match subject {
        Subject::Preset(name)
            if name == curated::PRESET && crate::finder(paths).own(name).is_none() =>
        {
            install::install(scratch, name, Profile::Dev, |_, _| ()).await
        }
        _ => Ok(()),
    };
    let mut verdict = try_out(paths, subject, stock).await?;
    let store = Store::new(&paths.home);
    if let Some(added) = store.list()?.iter().find(|it| it.is_npm() && it.name == subject.text()) {
        verdict.notes = npm::notes_of(&store.path(added)).unwrap_or_default();
    }
    Ok(verdict)
}

async fn check_npm(paths: &Paths, source: &Npm) -> Result<Verdict> {
    let untried = |name: &str, outcome, why: &str| {
        Verdict::untried(name, &paths.launcher, outcome, &text::inert(why))
    };
    let staged = match source.stage(paths, &paths.cache, None).await {
        Ok(staged) => staged,
        Err(error) => return Ok(untried(&source.label(), Outcome::NotRun, &error.message)),
    };
    let name = &staged.added.name;
    let verdict = match &staged.findings.refusal {
        Some(why) => untried(name, Outcome::Refused, why),
        None => {
            let stock = async |scratch: &Paths| Store::new(&scratch.home).insert_staged(&staged);
            try_out(paths, &Subject::Plugin(name.clone()), stock).await?
        }
    };
    Ok(Verdict { notes: staged.notes(), ..verdict })
}

/// `stock` puts whatever else the trial needs in its scratch home.
async fn try_out(
    paths: &Paths,
    subject: &Subject,
    stock: impl AsyncFnOnce(&Paths) -> Result<()>,
) -> Result<Verdict> {
    // Not in the cache, which the sandbox protects from the workspace.
    let scratch = files::scratch_in(
        &Utf8PathBuf::try_from(std::env::temp_dir()).map_err(|it| it.into_io_error())?,
    )?;
    let home = files::scratch_in(&paths.cache)?;
    let workspace = scratch.path.join("workspace");
    fs::create_dir(&workspace)?;
    Store::new(&paths.home).mirror_in(&home.path)?;
    std::os::unix::fs::symlink(paths.home.join("presets"), home.path.join("presets"))?;
    stock(&Paths::new(&workspace, &home.path, &paths.cache, &paths.launcher)).await?;
    fs::write(scratch.path.join(SUBJECT_FILE), serde_json::to_vec(subject)?)?;

    let mut trial = Command::new(&paths.launcher);
    trial.args(["plugin", "trial", scratch.path.as_str()]).current_dir(workspace);
    trial.env("DASHR_HOME", &home.path).env("DASHR_CACHE", &paths.cache);
    trial.env_remove("DASHR_MODEL").env_remove("DASHR_PRESET").env_remove("DSH_HOME");
    let ran = run_logged(&mut trial, &scratch.path.join("trial"), TRIAL_TIME_LIMIT).await;

    let written = fs::read(scratch.path.join(VERDICT_FILE)).ok();
    let mut verdict =
        (written.and_then(|json| serde_json::from_slice(&json).ok())).unwrap_or_else(|| {
            Verdict::untried(subject.text(), &paths.launcher, Outcome::Fail, "load")
        });
    if !ran.as_ref().is_ok_and(|ran| ran.status.success()) {
        let how = ran.map_or_else(
            |it| it.message,
            |it| format!("{}. {}", it.status, last_lines(&it.stderr)),
        );
        verdict.outcome = Outcome::Fail;
        verdict.reason = Some(format!(
            "{}: the launcher died: {}",
            verdict.reason.unwrap_or_default(),
            how.trim()
        ));
    }
    Ok(verdict)
}

struct Ran {
    status: ExitStatus,
    stdout: String,
    stderr: String,
}

/// The output goes to files, because a process that is left behind would keep a pipe open.
async fn run_logged(command: &mut Command, log: &Utf8Path, limit: Duration) -> Result<Ran> {
    let (stdout, stderr) = (log.with_extension("out"), log.with_extension("err"));
    command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    let status = tokio::time::timeout(limit, command.kill_on_drop(true).status()).await;
    let status =
        status.map_err(|_| Code::Limit.error(format!("it did not end within {limit:?}")))??;
    let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Ran { status, stdout: read(stdout)?, stderr: read(stderr)? })
}

fn last_lines(output: &str) -> String {
    let lines: Vec<_> = output.lines().collect();
    text::clip(&lines[lines.len().saturating_sub(12)..].join("\n"), 1500)
}
