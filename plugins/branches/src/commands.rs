//! `agent_merge` and `/branches`, and what they put in the parent's log.

use dashr_sdk::agents::{Agent, Delivery};
use dashr_sdk::checkpoints::Change;
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::kernels::Kernels;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{self, Access};
use dashr_sdk::sessions::Record;
use dashr_sdk::subagents::Subagents;
use dashr_sdk::text;
use dashr_sdk::tools::{Call, FileOp, Output, Shown, SideEffect, Spec, Tool, Tools};

use crate::ledger::Ledger;
use crate::service::{FOLDER, Owner, Provider};
use crate::{attempts, diff, merge, tree};

const MERGE: &str = "agent_merge";
const DESCRIPTION: &str = "Applies an isolated child's changes to your files, by a three-way merge.

It also copies the child's `variables` that you name. If there are conflicts it changes nothing.";
const USAGE: &str = "[diff ID | keep ID [VARIABLE...]]";
/// Just after the other functions for agents.
const ORDER: i32 = 31;
/// How many changes the log has of a branch, and how much of each.
const MAX_LOGGED: usize = 50;
const MAX_LOGGED_BYTES: usize = 8 << 10;
const MAX_SHOWN_BYTES: usize = 1 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    subagent_id: String,
    #[serde(default)]
    variables: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Merged {
    files: Vec<String>,
    conflicts: Vec<String>,
}

/// A child with a branch has settled.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Changed {
    subagent_id: String,
    label: String,
    changes: Vec<Change>,
    more: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Taken {
    subagent_id: String,
    files: Vec<String>,
}

impl Record for Changed {
    const TYPE: &'static str = "branch/changed";
}

impl Record for Taken {
    const TYPE: &'static str = "branch/merged";
}

pub async fn register(provider: Provider, ctx: Context, _: Handle<dyn Subagents>) -> Result<()> {
    let spec = Spec::typed::<Args, Merged>(MERGE, DESCRIPTION)
        .doing(&[SideEffect::Write, SideEffect::Model])
        .with_sandboxed(true)
        .with_shown(Shown::new().with_subject(vec!["subagent_id".into()]));
    // In a task of its own, a merge is not cut short by a caller who gives up.
    let run = Callback::with(provider.clone(), |this, call| async {
        tokio::spawn(this.merge(call)).await?
    });
    ctx.service::<dyn Tools>().await?.register(&ctx.ordered(ORDER), Tool::new(spec, run)).await?;
    let commands = ctx.service::<dyn Commands>().await?;
    let run = Callback::with(provider.clone(), Provider::branches);
    let branches =
        Command::new("branches", "List the isolated children, compare them, or keep one", run);
    commands.register(&ctx, branches.with_usage(USAGE)).await?;
    commands.register(&ctx, attempts::command(&provider)).await.map(drop)
}

impl Provider {
    pub async fn subagents(&self) -> Result<Handle<dyn Subagents>> {
        let missing = || Code::Unavailable.error("this preset has no `subagent` row");
        self.ctx.optional().await?.ok_or_else(missing)
    }

    /// Logs a branch's changes for whoever watches its parent, and returns their paths.
    pub async fn announce(&self, owner: &Arc<Owner>) -> Result<Vec<String>> {
        let (paths, mut changes) = owner
            .with(|it| {
                let paths: Vec<_> = it.records.ledger.changes.keys().cloned().collect();
                Ok((paths, diff::changes(&it.records, MAX_LOGGED)?))
            })
            .await?;
        for diff in changes.iter_mut().flat_map(|it| &mut it.diff) {
            diff.truncate(diff.floor_char_boundary(MAX_LOGGED_BYTES));
        }
        let Agent { id, label, parent, .. } = owner.agent.clone();
        let record = Changed { subagent_id: id, label, more: paths.len() - changes.len(), changes };
        if let Ok(parent) = self.agents.state(&parent.unwrap_or_default()).await {
            parent.agent.session.log(&record).await?;
        }
        Ok(paths)
    }

    /// The branch of a child, with its records up to date.
    pub async fn branch_of(&self, parent: &Agent, id: &str) -> Result<Arc<Owner>> {
        let child = self.subagents().await?.wake(&parent.id, id).await?;
        let owner = self.owner(&child).ok_or_else(|| {
            Code::InvalidArgs.error(format!(
                "{id} was started without `isolate`, so it has no changes of its own"
            ))
        })?;
        self.record(&owner).await.map(|()| owner)
    }

    async fn merge(self, call: Call) -> Result<Output> {
        let Args { subagent_id, variables } = call.parse()?;
        if self.agents.state(&subagent_id).await.is_ok_and(|it| it.in_turn) {
            return Err(Code::Unavailable.error(format!(
                "{subagent_id} is still at work; wait for its answer, or stop it"
            )));
        }
        let owner = self.branch_of(&call.agent, &subagent_id).await?;
        // These are copied first, so that a wrong name changes nothing.
        let copies = match self.ctx.optional::<dyn Kernels>().await? {
            _ if variables.is_empty() => None,
            Some(kernels) => {
                Some(kernels.copy(&owner.agent, variables, call.cancel.clone()).await?)
            }
            None => {
                return Err(
                    Code::InvalidArgs.error("there is no kernel here, so leave out `variables`")
                );
            }
        };
        let alone = self.newest.lock().await;
        let sandbox = sandbox::of(&self.sandbox, &call.agent.scope).await?;
        let parent = self.workspace(&call.agent.scope).await?;
        let (top, seen) = (parent.place.path.clone(), parent.clone());
        let merge::Plan { steps, conflicts } =
            owner.with(move |it| merge::plan(&it.records, &seen)).await?;
        if !conflicts.is_empty() {
            return Output::of(&Merged { files: Vec::new(), conflicts });
        }
        for step in &steps {
            // A link is replaced, whatever it leads to.
            let is_link = step.stamp.is_some_and(|it| tree::is_link(it.mode));
            let path = top.join(&step.path);
            sandbox
                .locate(if is_link { path.with_file_name("") } else { path }, Access::Write)
                .await?;
        }
        let files: Vec<_> = steps.iter().map(|it| it.path.clone()).collect();
        owner
            .with(move |it| {
                merge::apply(&it.records, &parent, &steps)?;
                let changes = it.records.ledger.changes.clone();
                it.records.save(Ledger { merged: changes.clone(), changes })
            })
            .await?;
        drop(alone);
        call.agent.session.log(&Taken { subagent_id, files: files.clone() }).await?;
        if let Some(copies) = copies {
            let given = copies.give.call(call.agent.clone()).await;
            given.map_err(|it| it.context("the files were merged, and the variables were not"))?;
        }
        let touched = files.iter().map(|it| FileOp::new(top.join(it)).with_changed(true)).collect();
        Ok(Output::of(&Merged { files, conflicts })?.with_files(touched))
    }

    /// Merges a branch for the person, and tells the model.
    pub async fn keep(
        &self,
        invocation: &Invocation,
        id: &str,
        variables: &[&str],
    ) -> Result<String> {
        let Invocation { agent, cancel, .. } = invocation;
        let call =
            Call::new(agent.clone(), MERGE, json!({ "subagent_id": id, "variables": variables }));
        let output =
            self.ctx.service::<dyn Tools>().await?.call(call.with_cancel(cancel.clone())).await?;
        let Merged { files, conflicts } = serde_json::from_value(output.value)?;
        let list = |paths: &[String]| text::headline(&paths.join(", "), 1000);
        if !conflicts.is_empty() {
            return Err(Code::Conflict.error(format!(
                "nothing was merged, as these have also changed here: {}. `/branches diff {id}` shows its changes",
                list(&conflicts)
            )));
        }
        let mut done = match files.is_empty() {
            true => "No file changed.".to_owned(),
            false => format!("Changed: {}.", list(&files)),
        };
        if !variables.is_empty() {
            done += &format!(" Variables copied: {}.", variables.join(", "));
        }
        self.tell(agent, format!("The user merged the work of the subagent {id}. {done}")).await?;
        Ok(format!("Kept {id}. {done}"))
    }

    /// It wakes nobody: the model reads it at its next step.
    pub async fn tell(&self, agent: &Agent, text: String) -> Result<()> {
        self.agents
            .send(&agent.id, Message::user("branches", text), Delivery::Inject)
            .await
            .map(drop)
    }

    async fn branches(self, invocation: Invocation) -> Result<String> {
        let agent = &invocation.agent;
        // The number at the end of an id will do.
        let whole =
            |id: &str| if id.contains('.') { id.to_owned() } else { format!("{}.{id}", agent.id) };
        match invocation.arguments.split_whitespace().collect::<Vec<_>>()[..] {
            [] => self.list(agent).await,
            [verb, id] if verb.eq_ignore_ascii_case("diff") => {
                let owner = self.branch_of(agent, &whole(id)).await?;
                let changes = owner.with(|it| Ok(diff::changes(&it.records, usize::MAX)?)).await?;
                let shown = |it: Change| it.diff.clone().unwrap_or_else(|| format!("{it}\n"));
                let patch: String = changes.into_iter().map(shown).collect();
                Ok(if patch.is_empty() {
                    "It has changed no file.".into()
                } else {
                    text::clip(&patch, MAX_SHOWN_BYTES)
                })
            }
            [verb, id, ref variables @ ..] if verb.eq_ignore_ascii_case("keep") => {
                self.keep(&invocation, &whole(id), variables).await
            }
            _ => Err(Code::InvalidArgs.error(format!("write it as /branches {USAGE}"))),
        }
    }

    async fn list(&self, agent: &Agent) -> Result<String> {
        let mut lines = Vec::new();
        for child in self.subagents().await?.children(&agent.id).await? {
            // Sessions lie side by side, and this spares the others a start.
            if !agent.folder.with_file_name(&child.id).join(FOLDER).exists() {
                continue;
            }
            let owner = self.branch_of(agent, &child.id).await?;
            let Ledger { changes, merged } = owner.with(|it| Ok(it.records.ledger.clone())).await?;
            let state = match () {
                () if child.is_running => "at work",
                () if !merged.is_empty() && merged == changes => "merged",
                () => "not merged",
            };
            let paths: Vec<_> = changes.into_keys().collect();
            let paths = if paths.is_empty() {
                "no change".into()
            } else {
                text::headline(&paths.join(", "), 200)
            };
            let name = format!("{} {}", child.id, child.label);
            lines.push(format!("{} ({state}): {paths}", name.trim_end()));
        }
        Ok(if lines.is_empty() {
            "There is no branch; /try makes some.".into()
        } else {
            lines.join("\n")
        })
    }
}
