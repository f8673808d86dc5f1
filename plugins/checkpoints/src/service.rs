//! The `checkpoints` service.

use std::collections::{HashMap, HashSet};

use dashr_sdk::agents::records::TurnStart;
use dashr_sdk::checkpoints::{Checkpoint, Checkpoints, Diff, Preview, Restored};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Query, Session};

use crate::job::{Job, Look};
use crate::journal::{Entry, Occasion};
use crate::objects::Id;
use crate::plan::Plan;
use crate::recorder::Recorder;
use crate::tree::Difference;
use crate::{legacy, patch, restore, sweep};

impl Recorder {
    /// Runs a job with the tree of a checkpoint.
    async fn with_tree<T: Send + 'static>(
        &self,
        session: &Handle<dyn Session>,
        id: u64,
        work: impl FnOnce(&mut Job, Id) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let journal = self.journal(session).await?;
        let (entry, workspace) = (journal.find(id)?, &self.paths.workspace);
        let unpacked = match entry.root() {
            Some(_) => None,
            None => {
                Some(legacy::unpack(&*self.sandbox, workspace, &journal.folder, &entry.tree).await?)
            }
        };
        self.run(self.idle().await, session, move |job| {
            let tree = job.tree_of(id, unpacked.as_ref())?;
            work(job, tree)
        })
        .await
    }

    /// Records the present, and takes the steps that `choose` picks from the plan.
    async fn go_back(
        &self,
        session: &Handle<dyn Session>,
        id: u64,
        choose: impl FnOnce(Plan) -> Vec<Difference> + Send + 'static,
    ) -> Result<Restored> {
        self.with_tree(session, id, move |job, target| {
            check_place(job, id)?;
            let mut plan = job.plan(id, target, Some(Occasion::Restore))?;
            let undo = job.journal.entries.last().map(Entry::checkpoint);
            let undo = undo.ok_or_else(|| Code::Failed.error("the present was not recorded"))?;
            let mut lasting = std::mem::take(&mut plan.lasting);
            let top = job.workspace.paths.workspace.as_std_path();
            let (done, failed) = restore::apply(&mut job.objects, top, target, choose(plan))?;
            lasting.extend(failed);
            // The files are back, whatever comes of this. Without it their history is less certain.
            drop(job.look(Look { is_quick: true, ..Look::default() }));
            Ok(Restored::new(undo, done.iter().map(Difference::change).collect())
                .with_lasting(lasting))
        })
        .await
    }
}

/// A session can be resumed in another folder, whose files its checkpoints must not replace.
fn check_place(job: &Job, id: u64) -> Result<()> {
    match &job.journal.find(id)?.workspace {
        workspace if workspace == job.workspace.paths.workspace.as_str() => Ok(()),
        other => Err(Code::InvalidArgs.error(format!(
            "that checkpoint is of {other}; resume the session in that folder to use it"
        ))),
    }
}

/// The session's own steps, but all the way back for the contested files that are picked.
fn overwriting(mut plan: Plan, is_picked: impl Fn(&Difference) -> bool) -> Vec<Difference> {
    plan.contested.retain(is_picked);
    let picked: HashSet<_> = plan.contested.iter().map(|it| &it.path).collect();
    plan.own.retain(|it| !picked.contains(&it.path));
    [plan.own, plan.contested].concat()
}

#[async_trait]
impl Checkpoints for Recorder {
    async fn list(&self, session: &Handle<dyn Session>) -> Result<Vec<Checkpoint>> {
        let entries = self.journal(session).await?.entries;
        let starts = session.read(Query::of::<TurnStart>()).await?;
        let starts =
            starts.iter().filter_map(|it| Some((it.entry.record::<TurnStart>()?.turn, it.time)));
        let starts: HashMap<_, _> = starts.collect();
        // A fork's journal also has the turns that it left out, whose numbers it uses again.
        let is_listed = |entry: &&Entry| match &entry.before {
            Some(Occasion::Turn(turn)) => starts.get(turn).is_some_and(|it| *it <= entry.time),
            other => *other == Some(Occasion::Restore),
        };
        Ok(entries.iter().filter(is_listed).map(Entry::checkpoint).collect())
    }

    async fn diff(&self, session: &Handle<dyn Session>, id: u64) -> Result<Diff> {
        self.with_tree(session, id, move |job, then| {
            check_place(job, id)?;
            let now = job.look(Look::default())?.tree;
            let differences = job.compare(Some(then), now)?;
            patch::diff(&mut job.objects, &differences)
        })
        .await
    }

    async fn restore(&self, session: &Handle<dyn Session>, id: u64) -> Result<Restored> {
        self.go_back(session, id, |mut plan| {
            [std::mem::take(&mut plan.theirs), overwriting(plan, |_| true)].concat()
        })
        .await
    }

    async fn export(&self, session: &Handle<dyn Session>, id: u64, to: Utf8PathBuf) -> Result<()> {
        std::fs::create_dir_all(&to).map_err(|error| Error::from(error).context(&to))?;
        self.with_tree(session, id, move |job, tree| {
            let mut steps = job.compare(None, tree)?;
            steps.retain(|it| it.gap().is_none());
            let (_, failed) = restore::apply(&mut job.objects, to.as_ref(), tree, steps)?;
            failed
                .first()
                .map_or(Ok(()), |it| Err(Code::Failed.error(format!("cannot write {it}"))))
        })
        .await
    }

    async fn before_call(
        &self,
        session: &Handle<dyn Session>,
        call_id: &str,
        since: u64,
    ) -> Result<Option<Checkpoint>> {
        let (journal, wanted) =
            (self.journal(session).await?, Some(Occasion::Call(call_id.into())));
        let found = journal.entries.iter().find(|it| it.time >= since && it.before == wanted);
        Ok(found.map(Entry::checkpoint))
    }

    async fn preview(&self, session: &Handle<dyn Session>, id: u64) -> Result<Preview> {
        self.with_tree(session, id, move |job, target| {
            check_place(job, id)?;
            let Plan { own, contested, theirs, lasting } = job.plan(id, target, None)?;
            Ok(Preview::new()
                .with_changes(patch::changes(&mut job.objects, &own)?)
                .with_contested(patch::changes(&mut job.objects, &contested)?)
                .with_spared(theirs.iter().map(|it| it.change().path).collect())
                .with_lasting(lasting))
        })
        .await
    }

    async fn take_back(
        &self,
        session: &Handle<dyn Session>,
        id: u64,
        overwritten: Vec<String>,
    ) -> Result<Restored> {
        let overwritten: HashSet<_> = overwritten.into_iter().collect();
        let is_picked = move |it: &Difference| overwritten.contains(&*it.path.to_string_lossy());
        self.go_back(session, id, |plan| overwriting(plan, is_picked)).await
    }

    async fn sweep(&self) -> Result<()> {
        let home = self.paths.home.clone();
        tokio::task::spawn_blocking(move || sweep::run(&home)).await?
    }
}
