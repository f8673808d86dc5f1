//! Starting children, waiting for them, and stopping them.

use std::sync::atomic::Ordering;

use dashr_sdk::agents::{Agent, Delivery, Start};
use dashr_sdk::kernels::{Copies, Kernels};
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Fork, NewSession};
use dashr_sdk::subagents::{Branches, ChildSpec};
use dashr_sdk::tools::{Call, Shown, Tool};
use dashr_sdk::{Latch, text, user};
use tokio::sync::oneshot;

use crate::answer::Shape;
use crate::family::Family;
use crate::settling::{Answer, Expectation};

/// What a fork sees as the result of the call that made it.
const FORK_RESULT: &str = "This call started you, a fork of the agent above: you have its \
    conversation and copies of its variables. Only the original goes on with this call. Do just \
    the task that follows, and answer with its result.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    /// The child's task.
    prompt: String,
    /// A short name for it.
    label: Option<String>,
    /// By default the call returns at once and the answer comes as a message; false waits for it.
    run_in_background: Option<bool>,
    /// A JSON Schema that its answer must fit.
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    schema: Option<Value>,
    /// A kind of child agent, or a subagent spec in the harness.
    spec: Option<String>,
    /// It works on its own copy of the workspace, until agent_merge.
    #[serde(default)]
    isolate: bool,
    /// Only a cell has variables, so the flat schema does not offer this.
    #[serde(default)]
    #[schemars(skip)]
    variables: Vec<String>,
    /// A workflow's next steps need the answer, so it goes on waiting when the person steers.
    #[serde(default)]
    #[schemars(skip)]
    is_step: bool,
    /// Other agents' tools call the label this.
    #[schemars(skip)]
    description: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spawned {
    subagent_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    note: Option<String>,
    /// In dollars, with all below it, if its models have prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
    /// What an isolated child has changed or deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Target {
    subagent_id: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Fresh,
    Fork,
}

/// All that can be refused about a child, settled before it exists.
struct Brief {
    origin: Origin,
    label: String,
    prompt: String,
    spec: Option<ChildSpec>,
    copies: Option<Copies>,
    branches: Option<Handle<dyn Branches>>,
    expectation: Expectation,
}

pub fn tools(family: &Arc<Family>) -> Vec<Tool> {
    let starter = |name, description, origin| {
        let mut tool = Tool::typed(name, description, family.clone(), move |family, args, call| {
            family.spawn(origin, args, call)
        });
        // Reading the arguments still refuses unknown ones, and lets `variables` through.
        tool.spec.parameters.as_object_mut().map(|schema| schema.remove("additionalProperties"));
        tool.spec.shown = shown();
        tool.concurrent()
    };
    vec![
        starter(
            "subagent",
            "Starts a child agent that sees only its prompt, and has your tools.",
            Origin::Fresh,
        ),
        starter(
            "subagent_fork",
            "Starts a child agent that has your conversation so far.",
            Origin::Fork,
        ),
        Tool::typed(
            "interrupt_agent",
            "Stops a descendant, and all below it.",
            family.clone(),
            Family::interrupt,
        )
        .concurrent(),
    ]
}

pub fn shown() -> Shown {
    Shown::new().with_subject(vec!["label".into(), "prompt".into()])
}

impl Family {
    async fn spawn(self: Arc<Self>, origin: Origin, args: Args, call: Call) -> Result<Spawned> {
        let (caller, answered) = oneshot::channel();
        let waits = args.run_in_background == Some(false);
        let steered = self.with_member(&call.agent.id, |member| member.steered.clone());
        let steered = steered.filter(|_| !args.is_step).unwrap_or_default();
        let mut brief = self.brief(origin, args, &call).await?;
        brief.expectation.caller = waits.then_some(caller);

        // A task of its own, so that a caller who is dropped leaves no child half started or running.
        let cancel = call.cancel.child();
        let _cancel_on_drop = cancel.guard();
        let work = tokio::spawn(async move {
            let (child, note) = self.start_child(&call.agent, brief, &cancel).await?;
            let mut spawned = Spawned { subagent_id: child.id.clone(), note, ..Spawned::default() };
            if waits {
                let _waiting = user::waiting(&self.ctx, &call.agent).await;
                let Answer { output, value, changes } =
                    self.wait_for(&child, answered, &steered, &cancel).await?;
                (spawned.output, spawned.value) = (Some(output), value);
                (spawned.cost, spawned.changes) = (self.cost_of(&child.id), changes);
            }
            Ok(spawned)
        });
        work.await?
    }

    async fn brief(&self, origin: Origin, args: Args, call: &Call) -> Result<Brief> {
        let (parent, limit) = (&call.agent, self.config.max_depth.min(crate::DEEPEST));
        if parent.depth >= limit {
            return Err(Code::Limit.error(format!(
                "you are at depth {}, where no child can be started; do this task yourself",
                parent.depth
            )));
        }
        if args.prompt.trim().is_empty() {
            return Err(Code::InvalidArgs.error("`prompt` is empty; say what the child should do"));
        }
        let shape = Shape::compile(args.schema)?;
        let mut spec = match &args.spec {
            Some(name) => Some(self.spec(parent, name).await?),
            None => None,
        };
        // A fork has every variable already.
        let names =
            Some(args.variables).filter(|names| !names.is_empty() && origin == Origin::Fresh);
        let copies = match names {
            Some(names) => {
                Some(self.kernels().await?.copy(parent, names, call.cancel.clone()).await?)
            }
            None => None,
        };
        let instructions = spec.as_mut().map(|spec| std::mem::take(&mut spec.instructions));
        let parts =
            [instructions, Some(args.prompt), shape.as_ref().map(|shape| shape.instruction())];
        Ok(Brief {
            origin,
            label: text::headline(&args.label.or(args.description).unwrap_or_default(), 80),
            prompt: parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
            spec,
            copies,
            branches: if args.isolate { Some(self.branches().await?) } else { None },
            expectation: Expectation { shape, ..Expectation::default() },
        })
    }

    async fn kernels(&self) -> Result<Handle<dyn Kernels>> {
        let kernels = self.ctx.optional().await?;
        kernels.ok_or_else(|| {
            Code::InvalidArgs.error("there is no kernel here, so leave out `variables`")
        })
    }

    async fn branches(&self) -> Result<Handle<dyn Branches>> {
        let missing = "this preset has no `branches` row, so leave out `isolate`";
        self.ctx.optional().await?.ok_or_else(|| Code::Unavailable.error(missing))
    }

    /// Starts a child and sends its prompt. If that fails, no child is running.
    async fn start_child(
        &self,
        parent: &Agent,
        brief: Brief,
        cancel: &Cancel,
    ) -> Result<(Agent, Option<String>)> {
        let (ctx, lifetime) = self.context_of(&parent.id)?.child("child").await?;
        let is_fork = brief.origin == Origin::Fork;
        let fork =
            is_fork.then(|| Fork::new(&parent.id).with_open_call_result(FORK_RESULT.to_owned()));
        let session = NewSession::new()
            .with_parent(parent.id.clone())
            .with_label(&brief.label)
            .with_fork(fork);
        let start =
            Start::new().with_session(session).with_model(self.model_for(brief.spec.as_ref()));
        let mut created = None;
        let started = async {
            self.reserve()?;
            let child = self.agents.start(&ctx, start).await?;
            created = Some(child.id.clone());
            let note = self.equip(parent, &child, brief, cancel).await?;
            Ok::<_, Error>((child, note))
        };
        let error = match started.await {
            Ok(started) => return Ok(started),
            Err(error) => error,
        };
        lifetime.dispose().await;
        // A fork's log has an event by now, which front ends have been shown, so it stays.
        if let Some(id) = created.filter(|_| !is_fork) {
            // An empty session has removed itself already.
            drop(self.sessions.remove(&id).await);
        }
        if error.code != Code::Limit {
            let _ = self
                .started
                .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |count| count.checked_sub(1));
        }
        Err(error)
    }

    async fn equip(
        &self,
        parent: &Agent,
        child: &Agent,
        brief: Brief,
        cancel: &Cancel,
    ) -> Result<Option<String>> {
        if let Some(spec) = &brief.spec {
            child.session.log(spec).await?;
            self.withhold(&child.id, &spec.withheld).await?;
        }
        let mut note = None;
        if let Some(branches) = brief.branches {
            branches.begin(parent, child).await?;
        }
        if let Some(copies) = brief.copies {
            copies.give.call(child.clone()).await?;
        } else if let (Origin::Fork, Some(kernels)) =
            (brief.origin, self.ctx.optional::<dyn Kernels>().await?)
        {
            note = kernels.fork(parent, child, cancel.clone()).await?.fallback;
        }
        if cancel.is_cancelled() {
            return Err(Error::cancelled());
        }
        if brief.expectation.caller.is_none() {
            self.owe_notice(&parent.id, &child.id, true).await?;
        }
        self.with_member(&child.id, |member| member.expectation = brief.expectation);
        self.agents
            .send(&child.id, Message::user(source::PARENT, brief.prompt), Delivery::FollowUp)
            .await?;
        Ok(note)
    }

    async fn wait_for(
        &self,
        child: &Agent,
        mut answered: oneshot::Receiver<Result<Answer>>,
        steered: &Latch,
        cancel: &Cancel,
    ) -> Result<Answer> {
        let answer = tokio::select! {
            biased;
            answer = cancel.run(&mut answered) => answer,
            () = steered.wait() => {
                let parent = child.parent.as_deref().unwrap_or_default();
                if self.release_caller(parent, &child.id).await? {
                    return Err(Code::Unavailable.error(format!(
                        "the user has sent you a message, so this wait ends. The subagent {} goes on, \
                         as do any others, and each answer will come as a message; do not start them again",
                        child.id
                    )));
                }
                cancel.run(answered).await
            }
        };
        let answer = match answer {
            Ok(answer) => answer.unwrap_or_else(|_| Err(Code::Failed.error("it was stopped"))),
            Err(cancelled) => return self.stop(&child.id).await.and(Err(cancelled)),
        };
        answer.map_err(|error| error.context(format!("the subagent {} failed", child.id)))
    }

    async fn interrupt(
        self: Arc<Self>,
        Target { subagent_id }: Target,
        call: Call,
    ) -> Result<Spawned> {
        if !self.ancestors(&subagent_id).await?.contains(&call.agent.id) {
            return Err(Code::Unauthorized
                .error(format!("{subagent_id} is not below you, so you cannot stop it")));
        }
        self.stop(&subagent_id).await?;
        Ok(Spawned { subagent_id, ..Spawned::default() })
    }
}
