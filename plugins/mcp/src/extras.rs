//! A server's resources, as two tools, and its prompts, as slash commands.

use std::collections::BTreeSet;

use dashr_sdk::agents::{Agents, Delivery};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;
use dashr_sdk::tools::{Call, SideEffect, Tool, Tools};
use rmcp::model::{GetPromptRequestParams, Prompt, ReadResourceRequestParams};

use crate::connection::Service;
use crate::server::{MAX_PAGES, Server};
use crate::{names, result};

const LIST: &str = "list_resources";
const READ: &str = "read_resource";

/// What is registered now.
#[derive(Default)]
pub struct Extras {
    has_resources: bool,
    prompts: Vec<Prompt>,
    commands: Vec<Effect>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListArgs {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadArgs {
    uri: String,
}

impl Extras {
    /// `taken` has the names of the server's own tools.
    pub async fn refresh(
        &mut self,
        server: &Arc<Server>,
        service: &Service,
        taken: BTreeSet<String>,
    ) -> Result<()> {
        let Some(info) = service.peer_info() else { return Ok(()) };
        // Servers often declare resources and have none.
        if info.capabilities.resources.is_some() && !self.has_resources {
            let listed = resources(service.clone()).await.unwrap_or_default();
            self.has_resources =
                ["resources", "templates"].iter().any(|it| !listed[it][0].is_null());
            if self.has_resources {
                offer_resources(server, &taken).await?;
            }
        }
        if info.capabilities.prompts.is_some()
            && let Ok(listed) = service.list_all_prompts_with_max_pages(MAX_PAGES).await
            && listed.items != self.prompts
        {
            self.offer_prompts(server, listed.items).await?;
        }
        Ok(())
    }

    async fn offer_prompts(&mut self, server: &Arc<Server>, prompts: Vec<Prompt>) -> Result<()> {
        let Some(commands) = server.ctx.optional::<dyn Commands>().await? else { return Ok(()) };
        for command in std::mem::take(&mut self.commands) {
            command.dispose().await;
        }
        for (name, own) in
            names::assign(server.ctx.row(), prompts.iter().map(|it| it.name.as_str()))
        {
            let Some(prompt) = prompts.iter().find(|it| it.name == own) else { continue };
            let about = headline(prompt.description.as_deref().unwrap_or(own), 100);
            let run = Callback::with((server.clone(), prompt.clone()), send);
            let command = Command::new(name, about, run).with_usage(usage(prompt));
            self.commands.push(commands.register(&server.ctx, command).await?);
        }
        self.prompts = prompts;
        Ok(())
    }
}

async fn offer_resources(server: &Arc<Server>, taken: &BTreeSet<String>) -> Result<()> {
    let list = |server: Arc<Server>, _: ListArgs, call: Call| async move {
        call.cancel.run(server.ask(&call.agent, resources)).await?
    };
    let read = |server: Arc<Server>, args: ReadArgs, call: Call| async move {
        let request = |it: Service| async move {
            it.read_resource(ReadResourceRequestParams::new(args.uri)).await
        };
        Ok(
            json!({ "contents": call.cancel.run(server.ask(&call.agent, request)).await??.contents }),
        )
    };
    for (name, own) in names::assign(server.ctx.row(), [LIST, READ]) {
        let mut tool = match own {
            _ if taken.contains(&name) => continue,
            LIST => Tool::typed(
                &name,
                "Lists the server's `resources` and their URI `templates`.",
                server.clone(),
                list,
            ),
            _ => Tool::typed(
                &name,
                "Reads a resource. Each of `contents` has `text` or a base64 `blob`.",
                server.clone(),
                read,
            ),
        };
        tool.spec.name_only = true;
        let tool = tool.concurrent().doing(&[SideEffect::Read]);
        server.ctx.service::<dyn Tools>().await?.register(&server.ctx, tool).await?;
    }
    Ok(())
}

async fn resources(service: Service) -> Result<Value, rmcp::ServiceError> {
    let resources = service.list_all_resources_with_max_pages(MAX_PAGES).await?.items;
    let templates = service.list_all_resource_templates_with_max_pages(MAX_PAGES).await;
    Ok(
        json!({ "resources": resources, "templates": templates.map(|it| it.items).unwrap_or_default() }),
    )
}

fn usage(prompt: &Prompt) -> String {
    let names = prompt.arguments.iter().flatten().map(|it| match it.required {
        Some(true) => it.name.to_uppercase(),
        _ => format!("[{}]", it.name.to_uppercase()),
    });
    headline(&names.collect::<Vec<_>>().join(" "), 60)
}

/// Each word fills one of the prompt's arguments, and the last takes all that is left.
async fn send((server, prompt): (Arc<Server>, Prompt), asked: Invocation) -> Result<String> {
    let wanted = prompt.arguments.clone().unwrap_or_default();
    let plain = || asked.arguments.split_whitespace().map(String::from).collect();
    let mut words: Vec<String> = shlex::split(&asked.arguments).unwrap_or_else(plain);
    let rest = words.split_off(wanted.len().saturating_sub(1).min(words.len()));
    words.extend((!rest.is_empty()).then(|| rest.join(" ")));
    if wanted.iter().skip(words.len()).any(|it| it.required == Some(true)) {
        return Err(Code::InvalidArgs.error(format!("this command takes {}", usage(&prompt))));
    }
    let mut request = GetPromptRequestParams::new(prompt.name);
    request.arguments =
        Some(wanted.into_iter().zip(words).map(|(it, word)| (it.name, word.into())).collect());
    let getting = server.ask(&asked.agent, |it| async move { it.get_prompt(request).await });
    let messages = asked.cancel.run(getting).await??.messages;
    let texts: Vec<_> = messages.iter().map(|it| result::describe(&json!(it.content))).collect();
    let agents = server.ctx.optional::<dyn Agents>().await?;
    let agents = agents.ok_or_else(|| Code::Unavailable.error("no agent is running"))?;
    let request = Message::user(source::USER, texts.join("\n\n"));
    agents.send(&asked.agent.id, request, Delivery::Steer).await.map(|_| String::new())
}
