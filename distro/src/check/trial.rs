//! The steps of a check, in the process that was started for them.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use camino::Utf8Path;
use dashr_preset::{Catalog, Row, Tree, Variables};
use dashr_registry::{Fault, Registry};
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::sandbox::{Process, Sandbox};
use dashr_sdk::user::User;
use dashr_sdk::{Code, Manifest, Result};
use serde_json::json;

use super::leaks::{self, Census};
use super::scenario::Scenario;
use super::{Outcome, SUBJECT_FILE, Subject, VERDICT_FILE, Verdict};
use crate::plan::SHIPPED;
use crate::{Override, Selection, Store, files};

const RECONCILE_TIME_LIMIT: Duration = Duration::from_secs(90);

struct Trial<'a> {
    paths: Paths,
    scratch: &'a Utf8Path,
    registry: Registry,
    faults: mpsc::Receiver<Fault>,
    verdict: Verdict,
}

struct Loaded {
    scenario: Scenario,
    preset: String,
    model: String,
    with: Vec<Row>,
    /// The rows that can run while the subject is unmounted.
    without: Vec<Row>,
}

/// What `dashr plugin trial` does. It reads its subject from `scratch`, and leaves a verdict there.
pub async fn trial(host: Arc<dyn Host>, user: Arc<dyn User>, scratch: &Utf8Path) -> Result<()> {
    let subject: Subject = serde_json::from_slice(&std::fs::read(scratch.join(SUBJECT_FILE))?)?;
    let paths = host.paths().await?;
    let (sender, faults) = mpsc::channel();
    let registry = Registry::new(move |fault| drop(sender.send(fault)));
    registry.root().provide(host).await?;
    registry.root().provide(user).await?;
    leaks::adopt_orphans();
    let verdict = Verdict::untried(subject.text(), &paths.launcher, Outcome::Fail, "");
    let mut trial = Trial { paths, scratch, registry, faults, verdict };
    let outcome = trial.run(&subject).await;
    drop(tokio::time::timeout(RECONCILE_TIME_LIMIT, trial.registry.clear()).await);
    leaks::kill_children().await;
    let step = trial.verdict.reason.take().unwrap_or_default();
    trial.verdict.outcome = match &outcome {
        Ok(()) => Outcome::Pass,
        Err(_) if trial.verdict.passed.is_empty() => Outcome::Refused,
        Err(_) => Outcome::Fail,
    };
    trial.verdict.reason = outcome.err().map(|error| format!("{step}: {error}"));
    trial.save()
}

impl Trial<'_> {
    async fn run(&mut self, subject: &Subject) -> Result<()> {
        self.begin("load")?;
        let Loaded { scenario, preset, model, with, without } = self.load(subject).await?;
        let tree = Tree::new(&self.registry);

        self.advance("mount")?;
        self.reconcile(&tree, &without).await?;
        self.wake_sandbox().await?;
        let before = Census::take(&self.registry);
        self.reconcile(&tree, &with).await?;

        self.advance("smoke")?;
        scenario.run(&self.paths, &preset, &model, self.scratch).await?;

        self.advance("unmount")?;
        self.reconcile(&tree, &without).await?;
        let left = before.additions(&self.registry).await;
        if !left.is_empty() {
            return Err(Code::Failed.error(format!(
                "it left behind {}; register each through the plugin's own context, or undo it \
                 with `ctx.defer`",
                left.join(", ")
            )));
        }

        self.advance("mount again")?;
        self.reconcile(&tree, &with).await?;
        self.advance("")
    }

    /// The sandbox starts a process of its own when it is first used, which is no plugin's leak.
    async fn wake_sandbox(&self) -> Result<()> {
        if let Some(sandbox) = self.registry.root().optional::<dyn Sandbox>().await?
            && let Ok(process) = sandbox.wrap(Process::new("true")).await
        {
            drop(tokio::process::Command::from(process.command()).output().await);
        }
        Ok(())
    }

    /// Until the end, the saved reason is the step under way, which is all that a crash leaves.
    fn begin(&mut self, step: &str) -> Result<()> {
        self.verdict.reason = Some(step.into());
        self.save()
    }

    fn advance(&mut self, step: &str) -> Result<()> {
        self.verdict.passed.extend(self.verdict.reason.take());
        self.begin(step)
    }

    fn save(&self) -> Result<()> {
        Ok(std::fs::write(self.scratch.join(VERDICT_FILE), serde_json::to_vec(&self.verdict)?)?)
    }

    async fn reconcile(&mut self, tree: &Tree, rows: &[Row]) -> Result<()> {
        let change =
            tokio::time::timeout(RECONCILE_TIME_LIMIT, tree.reconcile(rows.to_vec())).await;
        let faults: Vec<_> = self.faults.try_iter().map(|fault| fault.to_string()).collect();
        match change {
            Err(_) => {
                Err(Code::Limit.error(format!("it did not end within {RECONCILE_TIME_LIMIT:?}")))
            }
            Ok(outcome) if faults.is_empty() => outcome,
            Ok(_) => Err(Code::Failed.error(faults.join("; "))),
        }
    }

    async fn load(&mut self, subject: &Subject) -> Result<Loaded> {
        let (mut scenario, preset) = match subject {
            Subject::Preset(preset) => (Scenario::parse("")?, preset.clone()),
            Subject::Plugin(name) => prepare(&self.paths, self.scratch, name).await?,
        };
        let model = scenario.seed(&self.paths, self.scratch)?;
        let overrides = vec![Override::flag("--model", "llm", "model", json!(model))];
        let selection = Selection { overrides, ..Selection::of(&preset) };
        let with = crate::plan(&self.paths, &selection).await?.rows;
        scenario.ignore_own_settings(&with);
        let without = match subject {
            Subject::Preset(_) => Vec::new(),
            Subject::Plugin(name) => Row::independent_of(&with, name),
        };
        Ok(Loaded { scenario, preset, model, with, without })
    }
}

/// A plugin's scenario, and the file of a preset that has its row.
async fn prepare(paths: &Paths, scratch: &Utf8Path, name: &str) -> Result<(Scenario, String)> {
    let store = Store::new(&paths.home);
    let mut added = store.list()?;
    let has_others = added.iter().any(|it| it.name != name);
    added.retain(|it| it.name == name);
    let catalog = store.catalog(&added).await?;
    let manifest = catalog.manifests().find(|it| it.name == name);
    let manifest =
        manifest.ok_or_else(|| Code::Config.error(format!("there is no plugin `{name}`")))?;
    let scenario = Scenario::parse(&manifest.smoke)?;
    // Another added plugin may be the provider, if the scenario brings its row.
    if !has_others || scenario.plugins.is_empty() {
        refuse_unknown_services(manifest, &catalog)?;
    }
    let base = scenario.preset.clone().map_or_else(|| base_for(paths, manifest, &catalog), Ok)?;
    let in_base = crate::finder(paths).load(&base)?.plugins(&Variables::from_environment())?;
    let is_rival = |other: &&Manifest| {
        let competes = other.provide.iter().any(|service| manifest.provide.contains(service));
        competes && other.name != name && in_base.contains(&other.name)
    };
    let rivals =
        catalog.manifests().filter(is_rival).map(|it| json!({ "id": it.name, "disabled": true }));
    let own = json!({ "id": name, "disabled": false, "config": scenario.config });
    let layers = [
        ("row.yml", json!({ "extends": base, "plugins": rivals.chain([own]).collect::<Vec<_>>() })),
        ("smoke.yml", json!({ "extends": "./row.yml", "plugins": scenario.plugins })),
    ];
    for (file, layer) in layers {
        files::replace(&scratch.join(file), &serde_json::to_vec_pretty(&layer)?)?;
    }
    Ok((scenario, scratch.join("smoke.yml").into()))
}

fn refuse_unknown_services(manifest: &Manifest, catalog: &Catalog) -> Result<()> {
    let is_known = |service: &&String| {
        crate::plan::AMBIENT.contains(&service.as_str())
            || catalog.manifests().any(|it| it.provide.contains(service))
    };
    manifest.inject.iter().find(|service| !is_known(service)).map_or(Ok(()), |service| {
        Err(Code::Config.error(format!(
            "it needs the service `{service}`, which this core lacks; it needs a newer core, or a \
             row for the provider under `plugins` in its smoke scenario"
        )))
    })
}

/// The smallest shipped preset that has the plugin; else `standard`, unless it needs a kernel.
fn base_for(paths: &Paths, manifest: &Manifest, catalog: &Catalog) -> Result<String> {
    let plugins_of =
        |preset| crate::finder(paths).load(preset)?.plugins(&Variables::from_environment());
    for (preset, _) in SHIPPED {
        if plugins_of(preset)?.contains(&manifest.name) {
            return Ok(preset.into());
        }
    }
    let standard = plugins_of("standard")?;
    let is_met = |service: &String| {
        let mut providers =
            catalog.manifests().filter(|it| it.provide.contains(service)).peekable();
        providers.peek().is_none() || providers.any(|it| standard.contains(&it.name))
    };
    Ok(if manifest.inject.iter().all(is_met) { "standard" } else { "rlm" }.into())
}
