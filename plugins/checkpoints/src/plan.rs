//! What going back to a checkpoint means for each file, by who has changed it since.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use dashr_sdk::prelude::*;

use crate::job::{Job, Look};
use crate::journal::{Author, Occasion};
use crate::objects::Id;
use crate::reflog;
use crate::tree::{Difference, Kind, Node, is_same};

/// Each step leads from a file as it is now.
#[derive(Default)]
pub struct Plan {
    /// They take back what the session did, and keep all that others did.
    pub own: Vec<Difference>,
    /// They take a file that both changed all the way back.
    pub contested: Vec<Difference>,
    /// They take back a file that only others changed.
    pub theirs: Vec<Difference>,
    pub lasting: Vec<String>,
}

/// What one side did to a file before the other touched it.
struct Run {
    by: Author,
    from: Option<Node>,
    to: Option<Node>,
}

/// What the journal tells of the time since a checkpoint.
#[derive(Default)]
struct History {
    runs: HashMap<PathBuf, Vec<Run>>,
    /// What is not stored, and may have been changed by the session.
    touched: HashSet<PathBuf>,
    lasting: Vec<String>,
}

impl Job<'_> {
    /// Looks at the files, and plans the way from there to the tree of checkpoint `id`.
    pub fn plan(&mut self, id: u64, target: Id, before: Option<Occasion>) -> Result<Plan> {
        let present = self.look(Look::default())?.tree;
        // What has become ignored since is to be written, so it must be stored first.
        let mut forced = self.compare(Some(target), present)?;
        forced.retain(|it| {
            it.from.is_some_and(|it| it.is_stored())
                && it.to.is_some_and(|it| it.kind == Kind::Ignored)
        });
        let top = self.workspace.paths.workspace.as_std_path();
        let forced: HashSet<_> = forced.iter().map(|it| top.join(&it.path)).collect();
        let present = self.look(Look { before, is_quick: forced.is_empty(), forced })?.tree;

        let differences = self.compare(Some(target), present)?;
        let History { mut runs, touched, lasting } = self.history(id)?;
        let mut plan = Plan { lasting, ..Plan::default() };
        for difference in differences {
            if let Some(gap) = difference.gap() {
                let name = || format!("{} ({})", difference.path.display(), reason(gap));
                plan.lasting.extend(touched.contains(&difference.path).then(name));
                continue;
            }
            let runs = runs.remove(&difference.path).unwrap_or_default();
            plan.add(difference, runs);
        }
        // A file can be as it was because the session has undone what someone else did to it.
        for (path, runs) in runs {
            let [.., _, Run { by: Author::Session, from, to }] = runs[..] else { continue };
            let now = self.objects.find(present, &path)?.filter(|it| it.kind != Kind::Folder);
            if is_same(now, to) && !self.is_hidden(&path) {
                plan.own.push(Difference { path, from: to, to: from });
            }
        }
        plan.own.sort_by(|a, b| a.path.cmp(&b.path));
        let mut named = HashSet::new();
        plan.lasting.retain(|line| named.insert(line.clone()));
        Ok(plan)
    }

    fn history(&mut self, id: u64) -> Result<History> {
        let workspace = &self.workspace.paths.workspace;
        let mut history = History::default();
        let since = &self.journal.entries[self.journal.entries.partition_point(|it| it.id < id)..];
        for (earlier, entry) in since.iter().zip(since.iter().skip(1)) {
            let is_here = [earlier, entry].iter().all(|it| it.workspace == workspace.as_str());
            let (Some(from), Some(to), true) = (earlier.root(), entry.root(), is_here) else {
                continue;
            };
            if entry.by != Author::Others {
                history.lasting.extend(reflog::moves(workspace, earlier.reflog..entry.reflog));
                history.lasting.extend(entry.beyond.iter().cloned());
            }
            // A power cut can lose a tree. Whatever happened then is nobody's for certain.
            if from == to || !self.objects.has(&from)? || !self.objects.has(&to)? {
                continue;
            }
            for change in self.objects.compare(Some(from), to)? {
                if change.gap().is_some() {
                    history.touched.extend((entry.by != Author::Others).then_some(change.path));
                } else {
                    let run = Run { by: entry.by, from: change.from, to: change.to };
                    extend(history.runs.entry(change.path).or_default(), run);
                }
            }
        }
        Ok(history)
    }
}

impl Plan {
    /// `difference` leads from the checkpoint to the present.
    fn add(&mut self, difference: Difference, seen: Vec<Run>) {
        let (mut runs, mut version) = (Vec::new(), difference.from);
        for run in seen {
            extend(&mut runs, Run { by: Author::Unknown, from: version, to: run.from });
            version = run.to;
            extend(&mut runs, run);
        }
        extend(&mut runs, Run { by: Author::Unknown, from: version, to: difference.to });
        let step = difference.reversed();
        match &runs[..] {
            [Run { by: Author::Session, .. }] => self.own.push(step),
            [Run { by: Author::Others, .. }] => self.theirs.push(step),
            [.., Run { by: Author::Session, from, .. }] => {
                self.own.push(Difference { to: *from, ..step.clone() });
                self.contested.push(step);
            }
            _ => self.contested.push(step),
        }
    }
}

/// Joins the runs of one author, and drops any that ends where it began.
fn extend(runs: &mut Vec<Run>, mut run: Run) {
    if let Some(last) = runs.pop_if(|last| last.by == run.by && is_same(last.to, run.from)) {
        run.from = last.from;
    }
    if !is_same(run.from, run.to) {
        runs.push(run);
    }
}

fn reason(gap: Kind) -> &'static str {
    match gap {
        Kind::TooLarge => "too large",
        Kind::Unreadable => "unreadable",
        _ => "ignored",
    }
}
