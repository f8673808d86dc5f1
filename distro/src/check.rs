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

use crate::stage::Staged;
use crate::{Kind, Profile, Store, Wanted, curated, files, install};

/// Long enough to build the kernel's Python environment on a slow connection.
const TRIAL_TIME_LIMIT: Duration = Duration::from_secs(900);
const VERDICT_FILE: &str = "verdict.json";
const SUBJECT_FILE: &str = "subject.json";

/// Something that can be checked, fetched and built.
pub struct Candidate {
    /// What the person named.
    text: String,
    release: Option<String>,
    found: Found,
}

enum Found {
    Named(Subject),
    /// With what to call it until its name is known.
    Staged(String, Staged),
    /// What to call it, and why it cannot be had.
    Missing(String, String),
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
    /// What it brings, where it runs, and what of it cannot be used.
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
    /// Looks for a bundled plugin, a plugin's folder, an added plugin, a preset and any other
    /// source, in that order. A source is fetched and built now. `dsh` is the release for one of
    /// dsh's plugins.
    pub async fn find(paths: &Paths, text: &str, dsh: Option<&str>) -> Result<Self> {
        let bundled: Vec<_> = dashr_sdk::linked().into_iter().map(|it| it.manifest.name).collect();
        let added: Vec<_> = Store::new(&paths.home).list()?.into_iter().map(|it| it.name).collect();
        let (presets, path) = (crate::finder(paths).names(), Utf8Path::new(text));
        let is_among = |names: &[String]| names.iter().any(|name| name == text);
        let is_folder = Kind::of(path, false).is_ok();
        let found = if is_among(&bundled) || is_among(&added) && !is_folder {
            Found::Named(Subject::Plugin(text.into()))
        } else if is_among(&presets) && !is_folder {
            Found::Named(Subject::Preset(text.into()))
        } else if matches!(path.extension(), Some("yml" | "yaml")) {
            Found::Named(Subject::Preset(camino::absolute_utf8(path)?.into()))
        } else if path.exists() || text.contains(['/', ':', '@']) {
            let wanted = Wanted::find(paths, text, dsh)?;
            match wanted.stage(paths, Profile::Dev, &drop).await {
                Ok(staged) => Found::Staged(wanted.label(), staged),
                Err(error) => Found::Missing(wanted.label(), text::inert(&error.message)),
            }
        } else {
            let hint =
                suggest(text, bundled.iter().chain(&added).chain(&presets).map(String::as_str));
            let reason = format!("this dashr has no plugin or preset `{text}`; {hint}");
            Found::Missing(text.into(), reason)
        };
        Ok(Self { text: text.into(), release: dsh.map(str::to_owned), found })
    }

    /// A verdict for each of its plugins, in this launcher.
    pub async fn check(&self, paths: &Paths) -> Result<Vec<Verdict>> {
        let core = &paths.launcher;
        match &self.found {
            Found::Named(subject) => Ok(vec![check_named(paths, subject).await?]),
            Found::Missing(name, why) => {
                Ok(vec![Verdict::untried(name, core, Outcome::NotRun, why)])
            }
            Found::Staged(label, staged) => {
                let Some(why) = &staged.made.refusal else {
                    return try_staged(paths, staged).await;
                };
                let name = staged.made.added.first().map_or(label, |it| &it.name);
                let verdict = Verdict::untried(name, core, Outcome::Refused, why);
                Ok(vec![Verdict { notes: staged.made.notes.clone(), ..verdict }])
            }
        }
    }

    /// The verdicts of another `dashr` binary, which is given a library as it was built here.
    pub async fn check_in(&self, core: &Utf8Path) -> Vec<Verdict> {
        let (argument, name) = match &self.found {
            Found::Named(subject) => (subject.text().into(), subject.text().into()),
            Found::Staged(label, it) if it.content.is_file() => {
                (it.content.to_string(), label.clone())
            }
            Found::Staged(label, _) | Found::Missing(label, _) => {
                (self.text.clone(), label.clone())
            }
        };
        let mut check = Command::new(core);
        check.args(["plugin", "check", "--json", &argument]).stdin(Stdio::null());
        check.args(self.release.iter().flat_map(|release| ["--dsh", release]));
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
    let is_community = matches!(subject, Subject::Preset(name) if name == curated::PRESET);
    let must_fetch = is_community && crate::finder(paths).own(curated::PRESET).is_none();
    let mut missing = None;
    let stock = async |scratch: &Paths| match must_fetch {
        true => install::install(scratch, curated::PRESET, Profile::Dev, &|_| ())
            .await
            .inspect_err(|error| missing = Some(error.message.clone())),
        false => Ok(()),
    };
    let tried = try_out(paths, subject, stock).await;
    if let Some(why) = missing {
        return Ok(Verdict::untried(subject.text(), &paths.launcher, Outcome::NotRun, &why));
    }
    let store = Store::new(&paths.home);
    let notes = store.get(subject.text()).and_then(|added| store.notes(&added));
    Ok(Verdict { notes: notes.unwrap_or_default(), ..tried? })
}

/// A verdict for each plugin of something that was not refused.
pub(crate) async fn try_staged(paths: &Paths, staged: &Staged) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    for plugin in &staged.made.added {
        let stock = async |scratch: &Paths| Store::new(&scratch.home).link(staged);
        let verdict = try_out(paths, &Subject::Plugin(plugin.name.clone()), stock).await?;
        verdicts.push(Verdict { notes: staged.made.notes.clone(), ..verdict });
    }
    Ok(verdicts)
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
    Store::new(&paths.home).mirror_in(&home.path, Some(subject.text()))?;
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
