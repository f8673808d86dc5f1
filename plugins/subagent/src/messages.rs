//! Messages between a parent, its children and their siblings. The host says who sent each.

use dashr_sdk::agents::Agent;
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Tool};

use crate::family::Family;
use crate::settling::name;

const MAX_BYTES: usize = 100_000;
/// How many messages one agent may leave for another between two of the receiver's steps.
const MAX_UNREAD: usize = 32;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Receiver {
    Child,
    Sibling,
    Parent,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Args {
    receiver: Receiver,
    message: String,
    subagent_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Report {
    output: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    message_id: String,
}

pub const DESCRIPTION: &str = "Sends a message, which wakes an idle receiver. A child or sibling needs its id.\n\n\
    A busy receiver gets it at its next step. When a child that was woken is done, its parent gets its answer.";

pub fn tools(family: &Arc<Family>) -> Vec<Tool> {
    let report = |family: Arc<Family>, Report { output }, call| {
        family.send(Args { receiver: Receiver::Parent, message: output, subagent_id: None }, call)
    };
    vec![
        Tool::typed("send_message", DESCRIPTION, family.clone(), Family::send),
        Tool::typed(
            "report",
            "Sends your parent a message, if you are a child.",
            family.clone(),
            report,
        ),
    ]
}

impl Family {
    async fn send(self: Arc<Self>, args: Args, call: Call) -> Result<Sent> {
        let sender = &call.agent;
        if args.message.trim().is_empty() {
            return Err(Code::InvalidArgs.error("the message is empty"));
        } else if args.message.len() > MAX_BYTES {
            return Err(Code::TooLarge.error(format!(
                "a message holds at most {MAX_BYTES} bytes; write a file, and send its path"
            )));
        }
        let (receiver, its_parent) = self.address(sender, args.receiver, args.subagent_id).await?;
        if let Some(parent) = &its_parent {
            self.wake(&receiver, parent).await?;
        }
        let unread = self.with_member(&receiver, |member| {
            *member.unread.entry(sender.id.clone()).and_modify(|it| *it += 1).or_insert(1)
        });
        if unread > Some(MAX_UNREAD) {
            return Err(Code::Limit.error(format!(
                "{receiver} has {MAX_UNREAD} unread messages of yours; send fewer, longer ones, or wait until it has read them"
            )));
        }
        if let Some(parent) = &its_parent
            && !self.agents.state(&receiver).await?.is_busy
        {
            self.owe_notice(parent, &receiver, true).await?;
        }
        let (source, from) = match args.receiver {
            Receiver::Child => (source::PARENT, "your parent".to_owned()),
            Receiver::Sibling => ("sibling", format!("your sibling {}", name(sender))),
            Receiver::Parent => ("child", format!("your child {}", name(sender))),
        };
        let message = Message::user(source, format!("[Message from {from}:]\n{}", args.message));
        let delivery = self.delivery_to(&receiver);
        let seq = self.agents.send(&receiver, message, delivery).await?;
        Ok(Sent { message_id: format!("{receiver}#{seq}") })
    }

    /// The receiver's id and, unless it is the sender's parent, its own parent's.
    async fn address(
        &self,
        sender: &Agent,
        receiver: Receiver,
        id: Option<String>,
    ) -> Result<(String, Option<String>)> {
        let no_parent = || {
            Code::Unauthorized.error(
                "you are the root agent, with no parent or siblings; answer the user instead",
            )
        };
        let (relation, parent) = match receiver {
            Receiver::Parent => return Ok((sender.parent.clone().ok_or_else(no_parent)?, None)),
            Receiver::Sibling => ("sibling", sender.parent.as_ref().ok_or_else(no_parent)?),
            Receiver::Child => ("child", &sender.id),
        };
        let id = id.ok_or_else(|| {
            Code::InvalidArgs.error(format!("say which {relation} with `subagent_id`"))
        })?;
        if id == sender.id || self.ancestors(&id).await?.first() != Some(parent) {
            return Err(Code::Unauthorized
                .error(format!("{id} is not your {relation}; list the agents to see who is")));
        }
        Ok((id, Some(parent.clone())))
    }
}
