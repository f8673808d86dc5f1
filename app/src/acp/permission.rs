//! The `user` service of an editor: each question is a request for permission.

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    SessionUpdate, ToolCall, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use dashr_sdk::prelude::*;
use dashr_sdk::user::{DENY, Question, User};

use super::updates::Updates;
use dashr_transcript::export::fence;

pub struct Permissions(pub Arc<Updates>);

#[async_trait]
impl User for Permissions {
    async fn is_present(&self) -> Result<bool> {
        Ok(self.0.session().is_some())
    }

    async fn ask(&self, question: Question, cancel: Cancel) -> Result<String> {
        let Some(session) = self.0.session().filter(|_| !question.options.is_empty()) else {
            return Err(Code::Unavailable.error(
                "the user's editor can only offer a choice; give options, or end your turn with the question",
            ));
        };
        let id = self.0.next_id();
        let detail = Some(&question.detail).filter(|it| !it.is_empty());
        let content: Vec<_> = detail.map(|it| fence("", it).into()).into_iter().collect();
        self.0.send(SessionUpdate::ToolCall(
            ToolCall::new(id.clone(), &question.text).content(content.clone()),
        ));

        let option = |(index, name): (usize, &String)| {
            let kind = if name == DENY {
                PermissionOptionKind::RejectOnce
            } else {
                PermissionOptionKind::AllowOnce
            };
            PermissionOption::new(index.to_string(), name, kind)
        };
        let options = question.options.iter().enumerate().map(option).collect();
        let fields = ToolCallUpdateFields::new().title(question.text).content(content);
        let request = RequestPermissionRequest::new(
            session.to_owned(),
            ToolCallUpdate::new(id.clone(), fields),
            options,
        );
        let chosen = match cancel.run(self.0.editor.send_request(request).block_task()).await {
            Ok(Ok(response)) => match response.outcome {
                RequestPermissionOutcome::Selected(it) => it.option_id.0.parse::<usize>().ok(),
                _ => None,
            },
            _ => None,
        };
        let answer = chosen.and_then(|index| question.options.get(index).cloned());
        let is_granted = answer.as_ref().is_some_and(|answer| answer != DENY);
        let status = if is_granted { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        self.0.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(
            id,
            ToolCallUpdateFields::new().status(status),
        )));
        answer.ok_or_else(|| Code::Cancelled.error("the user did not answer the question"))
    }
}
