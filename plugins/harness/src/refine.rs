//! `refine`: the model reviews the session, and proposes edits that each cite their evidence.

mod transcript;

use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::harness::{Edit, Entry, Kind, Reach};
use dashr_sdk::llm::{Llm, Preamble, Purpose, Request};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::text::{clip, headline, inert};
use dashr_sdk::tools::{Call, SideEffect, Tool, Tools};

use crate::draft::{self, Draft};
use crate::service::Stores;
use crate::view::View;

const DESCRIPTION: &str = "Reviews this session and saves its lessons in the harness.

A model reads the transcript and proposes small edits, each with a quotation as its evidence. \
`instructions` says what to look for. `id` names the change for a rollback, and is null if nothing \
changed. An edit is {before, after, evidence}. `rejected` says why any proposal was left out.";

const MAX_TRANSCRIPT_BYTES: usize = 80_000;
const MAX_EDITS: usize = 12;
const ENTRIES_OF_A_KIND: usize = 40;
/// Anything shorter is found in every transcript.
const MIN_EVIDENCE_BYTES: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    instructions: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Refined {
    id: Option<String>,
    #[schemars(with = "Value")]
    edits: Vec<Edit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    rejected: Vec<String>,
}

#[derive(Deserialize)]
struct Proposal {
    #[serde(flatten)]
    action: Action,
    #[serde(default)]
    evidence: String,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
enum Action {
    Create { kind: Kind, scope: Option<Reach>, title: Option<String>, content: String },
    Update { id: String, title: Option<String>, content: Option<String> },
    Delete { id: String },
}

/// What the reviewing model is shown.
struct Review {
    entries: Vec<Entry>,
    transcript: String,
}

pub async fn register(ctx: &Context, stores: &Arc<Stores>) -> Result<()> {
    let tool =
        Tool::typed("refine", DESCRIPTION, stores.clone(), |stores, args: Args, call: Call| {
            refine(stores, call.agent, args.instructions.unwrap_or_default(), call.cancel)
        });
    let tool = tool.doing(&[SideEffect::Loop, SideEffect::Model]);
    ctx.service::<dyn Tools>().await?.register(ctx, tool).await?;
    let run = Callback::with(stores.clone(), command);
    let command = Command::new("refine", "Save this session's lessons in the harness", run);
    let commands = ctx.service::<dyn Commands>().await?;
    commands.register(ctx, command.with_usage("[INSTRUCTIONS]")).await.map(drop)
}

/// The edits themselves reach the person as a notice, as every change does.
async fn command(stores: Arc<Stores>, asked: Invocation) -> Result<String> {
    let refined = refine(stores, asked.agent, asked.arguments, asked.cancel).await?;
    let mut text = match refined.id {
        Some(id) => format!("Refined. To take it back: dashr harness rollback {id}"),
        None => "Nothing was changed.".to_owned(),
    };
    text.extend(refined.rejected.iter().map(|reason| format!("\nRejected {}", inert(reason))));
    Ok(text)
}

async fn refine(
    stores: Arc<Stores>,
    agent: Agent,
    instructions: String,
    cancel: Cancel,
) -> Result<Refined> {
    let ctx = &stores.ctx;
    let (Some(llm), Some(agents)) =
        (ctx.optional::<dyn Llm>().await?, ctx.optional::<dyn Agents>().await?)
    else {
        return Err(Code::Unavailable.error("refine needs a model, and this preset has none"));
    };
    let model = agents.state(&agent.id).await?.model;
    let view = stores.view(&agent).await?;
    // A token is seldom under three bytes, which leaves room for the entries and the reply.
    let budget = MAX_TRANSCRIPT_BYTES.min(model.context_window as usize);
    let review = Review::gather(&view, &agent, budget).await?;
    if review.transcript.is_empty() {
        return Ok(Refined { id: None, edits: Vec::new(), rejected: Vec::new() });
    }
    let preamble = Preamble::new().with_system(include_str!("refine/prompt.md"));
    let message = Message::user("refine", review.question(&instructions));
    let request =
        Request::new(agent.clone(), Purpose::Refine, model, preamble, vec![message.into()]);
    let reply = llm.generate(request, cancel).await?;
    if reply.is_cut {
        return Err(Code::Failed.error(
            "the review was cut off by the output limit, so nothing was changed; ask for fewer edits",
        ));
    }
    review.apply(&view, &agent, proposals(&reply.message.text())?).await
}

/// The edits in a reply, which may have prose or a code fence around its JSON.
fn proposals(reply: &str) -> Result<Vec<Value>> {
    #[derive(Deserialize)]
    struct Answer {
        edits: Vec<Value>,
    }
    let mut answers = reply.match_indices('{').filter_map(|(start, _)| {
        serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Answer>().next()?.ok()
    });
    answers.next().map(|answer| answer.edits).ok_or_else(|| {
        Code::Failed.error(format!(
            "the review is not the JSON that was asked for, so nothing was changed; try again. \
             It began: {}",
            headline(reply, 120)
        ))
    })
}

impl Review {
    async fn gather(view: &View, agent: &Agent, budget: usize) -> Result<Self> {
        let transcript = transcript::read(&agent.session, budget).await?;
        let mut stored = view.matching(&transcript).await?;
        stored.truncate(ENTRIES_OF_A_KIND / 2);
        for kind in [Kind::PromptNote, Kind::Subagent, Kind::Skill, Kind::Memory] {
            stored.extend(view.newest(Some(&kind), ENTRIES_OF_A_KIND).await?);
        }
        // Entries are shown whole or not at all, as an update replaces the whole content.
        let (mut entries, mut room) = (Vec::<Entry>::new(), budget / 2);
        for entry in stored.iter().map(|stored| &stored.entry) {
            if !entries.contains(entry)
                && let Some(left) = room.checked_sub(entry.content.len() + 200)
            {
                room = left;
                entries.push(entry.clone());
            }
        }
        Ok(Self { entries, transcript })
    }

    fn question(&self, instructions: &str) -> String {
        let entries: String = self.entries.iter().map(|it| format!("{}\n", json!(it))).collect();
        let focus = match instructions.trim() {
            "" => String::new(),
            focus => format!("\n\nFor this review: {}", clip(focus, 4_000)),
        };
        format!(
            "<entries>\n{entries}</entries>\n\n<transcript>\n{}\n</transcript>{focus}\n\n\
             Answer with the JSON object.",
            self.transcript
        )
    }

    /// Judges each proposal alone, and writes those that pass as one change.
    async fn apply(&self, view: &View, agent: &Agent, proposed: Vec<Value>) -> Result<Refined> {
        let mut proposals: Vec<_> = proposed.iter().map(|it| self.check(view, it)).collect();
        for (proposal, written) in proposals.iter_mut().zip(&proposed).take(MAX_EDITS) {
            if matches!(proposal, Ok((Reach::Global, _)))
                && let Err(refusal) = view.approve_global(agent, written, Cancel::new()).await
            {
                *proposal = Err(refusal);
            }
        }
        let scopes: Vec<_> = proposals.iter().flatten().map(|(scope, _)| scope.clone()).collect();
        let mut drafts = view.drafts(&scopes).await?;
        let mut rejected = Vec::new();
        for (index, proposal) in proposals.into_iter().enumerate() {
            let outcome = proposal.and_then(|(scope, proposal)| {
                match drafts.iter_mut().find(|draft| draft.scope == scope) {
                    Some(draft) if index < MAX_EDITS => self.make(draft, proposal),
                    _ => Err(Code::Limit.error(format!("a review makes at most {MAX_EDITS}"))),
                }
            });
            rejected.extend(outcome.err().map(|error| format!("edit {}: {error}", index + 1)));
        }
        let change = view.commit(drafts, "refine").await?;
        let id = (!change.edits.is_empty()).then_some(change.id);
        Ok(Refined { id, edits: change.edits, rejected })
    }

    /// A proposal and the scope that it is for, if it is well formed and its evidence is real.
    fn check(&self, view: &View, proposal: &Value) -> Result<(Reach, Proposal)> {
        let proposal = Proposal::deserialize(proposal)?;
        let evidence = proposal.evidence.trim();
        if evidence.len() < MIN_EVIDENCE_BYTES || !transcript::has(&self.transcript, evidence) {
            let evidence = headline(evidence, 80);
            return Err(Code::NoMatch
                .error(format!("its evidence is no passage of the transcript: \"{evidence}\"")));
        }
        let store = match &proposal.action {
            Action::Create { scope, .. } => {
                view.store(scope.as_ref().unwrap_or(&Reach::Session))?
            }
            Action::Update { id, .. } | Action::Delete { id } => view.store_of(id)?,
        };
        Ok((store.scope.clone(), proposal))
    }

    fn make(&self, draft: &mut Draft, proposal: Proposal) -> Result<()> {
        if let Action::Update { id, .. } | Action::Delete { id } = &proposal.action {
            let shown = self.entries.iter().find(|entry| entry.id == *id);
            if draft.get(id) != Some(shown.ok_or_else(|| draft::no_entry(id))?) {
                return Err(Code::Failed.error(format!("{id} was changed during the review")));
            }
        }
        let made = draft.edits.len();
        match proposal.action {
            Action::Create { kind, title, content, .. } => {
                draft.create(kind, title.as_deref(), &content)?
            }
            Action::Update { id, title, content } => {
                draft.update(&id, title.as_deref(), content.as_deref())?
            }
            Action::Delete { id } => draft.delete(&id)?,
        };
        if let Some(edit) = draft.edits.get_mut(made) {
            edit.evidence = Some(proposal.evidence);
        }
        Ok(())
    }
}
