//! `/undo`: the last cell's variables and files go back, and the conversation goes on.

use std::collections::HashSet;

use dashr_sdk::agents::records::{CallResult, CallStart};
use dashr_sdk::commands::UserCall;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Logged, Query, Record, Session};
use dashr_sdk::text::headline;
use dashr_sdk::tools::SideEffect;

use super::Use;
use super::going_back::NOTHING_DONE;
use crate::protocol::Commanded;

/// How many calls may lie between one and its result.
const OVERLAP: usize = 100;

/// The person has taken back the call that began at this seq.
#[derive(Serialize, Deserialize)]
struct Undone {
    seq: u64,
}

impl Record for Undone {
    const TYPE: &'static str = "session/undone";
}

/// A call that may have changed something.
struct Step {
    seq: u64,
    time: u64,
    call_id: String,
    /// Such as `the cell "Load the rows"`.
    label: String,
    checkpoint: Option<u64>,
}

impl Use<'_> {
    pub(super) async fn undo(&self) -> Result<Commanded> {
        if self.argument.is_some() {
            return Err(self.misused("it takes back one cell each time"));
        }
        drop(self.hold_idle().await?);
        let Some(step) = self.last_step().await? else {
            return Ok("There is no cell to take back.".into());
        };
        let mut outlook = self.outlook(step.checkpoint, Some(step.seq)).await?;
        let has_variables = outlook.missing.is_empty();
        if step.checkpoint.is_none() {
            if outlook.variables.changes.is_empty() {
                return Err(Code::NotFound.error(format!(
                    "Nothing was saved before {}. A run with nobody to ask saves only each turn, \
                     which /rewind takes back.",
                    step.label
                )));
            }
            outlook.missing.push("the files (they were not recorded before it)".into());
        }
        let Some(overwritten) =
            self.confirm(&format!("Take back {}?", step.label), &outlook).await?
        else {
            return Ok(NOTHING_DONE.into());
        };

        let _held = self.hold_idle().await?;
        if self.last_step().await?.is_none_or(|last| last.seq != step.seq) {
            return Err(
                Code::Failed.error("Another cell has run meanwhile. Nothing was taken back.")
            );
        }
        // The files go first, as the variables' classes may be imported from them.
        let root = self.host.root()?;
        let restored = self.host.take_back(root.session.clone(), &outlook, &overwritten).await?;
        let kernels = self.host.launch.ctx.optional::<dyn Kernels>().await?;
        if let Some(kernels) = kernels.filter(|_| has_variables) {
            match kernels.undo(&root, step.seq).await {
                Ok(variables) => outlook.variables = variables,
                Err(error) => {
                    outlook.variables.changes.clear();
                    outlook.missing.push(format!("the variables ({error})"));
                }
            }
        }
        root.session.log(&Undone { seq: step.seq }).await?;
        let report = outlook.report(restored.as_ref(), &overwritten);
        self.tell_model(format!("The user took back {}.{}", step.label, report.for_model)).await?;
        Ok(format!("Took back {}.{}", step.label, report.for_person).into())
    }

    /// The root's newest call that ran, and is not taken back yet.
    async fn last_step(&self) -> Result<Option<Step>> {
        let (session, checkpoints) = (self.host.root()?.session, self.host.checkpoints().await?);
        let types = [CallStart::TYPE, UserCall::TYPE, Undone::TYPE].map(String::from);
        let newest = Query::new().with_types(types.into()).with_limit(1).with_newest(true);
        let (mut undone, mut before) = (HashSet::new(), u64::MAX);
        while let Some(event) = session.read(newest.clone().with_before(before)).await?.pop() {
            before = event.seq;
            undone.extend(event.entry.record().map(|it: Undone| it.seq));
            let Some(mut step) = Step::of(&event).filter(|it| !undone.contains(&it.seq)) else {
                continue;
            };
            if let Some(checkpoints) = &checkpoints {
                step.checkpoint =
                    match checkpoints.before_call(&session, &step.call_id, step.time).await {
                        Err(error) if error.code == Code::Unavailable => None,
                        found => found?.map(|checkpoint| checkpoint.id),
                    };
            }
            if step.checkpoint.is_some() || !step.was_refused(&*session).await? {
                return Ok(Some(step));
            }
        }
        Ok(None)
    }
}

impl Step {
    fn of(Logged { seq, time, entry, .. }: &Logged) -> Option<Self> {
        let (call_id, label) = match (entry.record(), entry.record()) {
            (Some(CallStart { call_id, name, caption: Some(caption), .. }), _) => {
                let is_harmless = |it: &SideEffect| {
                    matches!(it, SideEffect::Read | SideEffect::Network | SideEffect::Loop)
                };
                if !caption.effects.is_empty() && caption.effects.iter().all(is_harmless) {
                    return None;
                }
                let what = if caption.language == "python" { "cell" } else { &name };
                (call_id, format!("the {what} \"{}\"", headline(&caption.subject, 80)))
            }
            (_, Some(UserCall { call_id, arguments, caption, .. })) => {
                let code = arguments[caption.code?].as_str()?;
                let what = if caption.language == "python" { "cell" } else { "command" };
                (call_id, format!("the {what} \"{}\"", headline(code, 80)))
            }
            _ => return None,
        };
        Some(Self { seq: *seq, time: *time, call_id, label, checkpoint: None })
    }

    /// Whether its result is the pipeline's own, which starts with a code, as when it is denied.
    async fn was_refused(&self, session: &dyn Session) -> Result<bool> {
        let results = Query::of::<CallResult>().with_from(self.seq).with_limit(OVERLAP);
        let mut results =
            session.read(results).await?.into_iter().filter_map(|it| it.entry.message);
        let result = results.find(|it| it.call_id.as_ref() == Some(&self.call_id));
        let text = result.filter(|it| it.is_error).map(|it| it.text()).unwrap_or_default();
        Ok([Code::InvalidArgs, Code::Denied].iter().any(|it| text.starts_with(&format!("{it}: "))))
    }
}
