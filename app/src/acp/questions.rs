//! Questions for the editor. A choice is a request for permission, and typed words are a form.

use agent_client_protocol::v1::schema::{
    CreateElicitationRequest, ElicitationAction, ElicitationContentValue, ElicitationFormMode,
    ElicitationSchema, ElicitationSessionScope, PermissionOption, PermissionOptionKind,
    RequestPermissionOutcome, RequestPermissionRequest, SessionUpdate, StringPropertySchema,
    ToolCall, ToolCallUpdate, ToolCallUpdateFields,
};
use dashr_sdk::prelude::*;
use dashr_sdk::user::Question;
use dashr_transcript::export::fence;

use super::calls;
use super::session::Session;

const FIELD: &str = "answer";
const OWN_WORDS: &str = "Answer in my own words";

impl Session {
    /// The person's answer. `resolved` fires if another client gives one, or nobody needs it.
    pub async fn ask(&self, question: Question, resolved: Cancel) -> Result<String> {
        let forms = self.outbox.capabilities.elicitation.as_ref();
        let can_type = forms.is_some_and(|it| it.supports_form());
        if question.options.is_empty() {
            if !can_type {
                return Err(Code::Unavailable.error(
                    "the user's editor can only offer a choice; give options, or end your turn with the question",
                ));
            }
            let text = format!("{}\n\n{}", question.text, question.detail);
            return resolved.run(self.read(text.trim_end())).await?.ok_or_else(unanswered);
        }
        let id = calls::new_id();
        let detail = Some(&question.detail).filter(|it| !it.is_empty());
        let content: Vec<_> = detail.map(|it| fence("", it).into()).into_iter().collect();
        let shown = ToolCall::new(id.clone(), &question.text).content(content.clone());
        self.send(SessionUpdate::ToolCall(shown)).await;
        let fields = ToolCallUpdateFields::new().title(question.text.clone()).content(content);
        let deciding = self.decide(&question, ToolCallUpdate::new(id.clone(), fields), can_type);
        let decided = resolved.run(deciding).await.ok().flatten();
        let is_granted = decided.as_ref().is_some_and(|(_, is_refusal)| !is_refusal);
        let ended = ToolCallUpdateFields::new().status(calls::status(!is_granted));
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, ended))).await;
        decided.map(|(answer, _)| answer).ok_or_else(unanswered)
    }

    /// The answer, and whether it turns down what was asked for.
    async fn decide(
        &self,
        question: &Question,
        call: ToolCallUpdate,
        can_type: bool,
    ) -> Option<(String, bool)> {
        let Question { options, refusals, open_ended, .. } = question;
        let may_type = can_type && *open_ended;
        // Where an option refuses, the person's own words are their reason for that.
        let own_words = (may_type && refusals.is_empty()).then(|| OWN_WORDS.to_owned());
        let offered = options.iter().chain(&own_words).enumerate().map(|(index, name)| {
            let kind = match index >= options.len() || refusals.contains(name) {
                true => PermissionOptionKind::RejectOnce,
                false => PermissionOptionKind::AllowOnce,
            };
            PermissionOption::new(index.to_string(), name, kind)
        });
        let request = RequestPermissionRequest::new(self.id.clone(), call, offered.collect());
        let response = self.outbox.editor.send_request(request).block_task().await.ok()?;
        let RequestPermissionOutcome::Selected(selected) = response.outcome else { return None };
        match options.get(selected.option_id.0.parse::<usize>().ok()?) {
            Some(refusal) if may_type && refusals.contains(refusal) => {
                let reason = self.read("What should be different?").await;
                Some((reason.unwrap_or(refusal.clone()), true))
            }
            Some(option) => Some((option.clone(), refusals.contains(option))),
            None if own_words.is_some() => Some((self.read(&question.text).await?, false)),
            None => None,
        }
    }

    /// What the person types, unless they decline or type nothing.
    async fn read(&self, text: &str) -> Option<String> {
        let field = StringPropertySchema::new().title("Answer".to_owned());
        let schema = ElicitationSchema::new().property(FIELD, field, true);
        let form = ElicitationFormMode::new(ElicitationSessionScope::new(self.id.clone()), schema);
        let asking = self.outbox.editor.send_request(CreateElicitationRequest::new(form, text));
        let ElicitationAction::Accept(accepted) = asking.block_task().await.ok()?.action else {
            return None;
        };
        match accepted.content?.remove(FIELD)? {
            ElicitationContentValue::String(text) if !text.trim().is_empty() => Some(text),
            _ => None,
        }
    }
}

fn unanswered() -> Error {
    Code::Cancelled.error("the user did not answer the question")
}
