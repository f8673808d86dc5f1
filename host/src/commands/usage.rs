//! `/cost` and `/context`.

use std::collections::BTreeMap;

use dashr_sdk::llm::Usage;
use dashr_sdk::message::{Block, Message, Role, source};
use dashr_sdk::prelude::*;
use dashr_transcript::rounded;

use super::Use;
use crate::protocol::{Commanded, total};

/// For the shares of a context. Their sum is then scaled to what the provider has counted.
const BYTES_PER_TOKEN: usize = 4;
const PIXELS_PER_BYTE: usize = 190;
const BAR_CELLS: u64 = 24;

impl Use<'_> {
    pub(super) async fn cost(&self) -> Result<Commanded> {
        let (root, earlier) = (self.host.root()?.id, self.host.state().await?.earlier);
        let members: Vec<_> =
            self.host.board.lock().agents.iter().map(|it| it.member.clone()).collect();
        let name = |id: &str, label: &str| match id
            .strip_prefix(&root)
            .and_then(|it| it.strip_prefix('.'))
        {
            Some(path) => dashr_sdk::text::headline(&format!("{path} {label}"), 24),
            None => "this agent".to_owned(),
        };
        let mut rows: Vec<_> =
            members.iter().map(|it| (name(&it.id, &it.label), it.usage)).collect();
        rows.push(("earlier steps".into(), earlier));
        rows.retain(|(_, usage)| *usage != Usage::new());
        match rows.len() {
            0 => return Ok("Nothing has been spent yet.".into()),
            1 => {}
            _ => rows.push(("in all".into(), total(rows.iter().map(|(_, usage)| usage)))),
        }
        let mut text = format!("{:25}{:>8}{:>8}{:>8}  cost\n", "", "in", "cached", "out");
        for (name, usage) in rows {
            let [input, cached, output] =
                [usage.prompt(), usage.cache_read, usage.output].map(rounded);
            let cost = usage.cost.map_or("unknown".into(), |cost| cost.to_string());
            text += &format!("{name:25}{input:>8}{cached:>8}{output:>8}  {cost}\n");
        }
        Ok(text.into())
    }

    pub(super) async fn context(&self) -> Result<Commanded> {
        let (root, state) = (self.host.root()?, self.host.state().await?);
        let preamble = self.host.agents().await?.preamble(&root.id).await?;
        let tools = json!(preamble.tools).to_string().len();
        let mut bytes =
            BTreeMap::from([("system prompt", preamble.system.len()), ("tools", tools)]);
        for node in root.session.surface().await? {
            for block in &node.message.content {
                let (part, size) = measure(&node.message, block);
                *bytes.entry(part).or_default() += size;
            }
        }
        let all = bytes.values().sum::<usize>().max(1) as u64;
        let used = state.context.unwrap_or(all / BYTES_PER_TOKEN as u64);
        let window = state.model.map_or(0, |model| model.context_window);
        let share = used * 100 / window.max(1);
        let mut text = format!(
            "{} of {} tokens ({share}%). The parts are estimates.\n",
            rounded(used),
            rounded(window)
        );
        let mut parts: Vec<_> = bytes.into_iter().filter(|(_, size)| *size > 0).collect();
        parts.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
        for (part, size) in parts {
            let bar = "▇".repeat((size as u64 * BAR_CELLS).div_ceil(all) as usize);
            text += &format!("{part:25}{:>8}  {bar}\n", rounded(used * size as u64 / all));
        }
        Ok(text.into())
    }
}

/// The part of a context that a block belongs to, and its size as if it were text.
fn measure(message: &Message, block: &Block) -> (&'static str, usize) {
    let speaker = match message.role {
        Role::Assistant => "answers",
        Role::Tool => "results",
        _ if message.is_request() => "your messages",
        _ if message.source.starts_with(source::FACT_PREFIX) => "instructions and facts",
        _ => "summaries and notes",
    };
    match block {
        Block::Text { text } => (speaker, text.len()),
        Block::Reasoning { text } => ("thinking", text.len()),
        Block::ToolCall(call) => ("calls", call.arguments.len()),
        Block::Image(image) => {
            ("pictures", image.width as usize * image.height as usize / PIXELS_PER_BYTE)
        }
        _ => (speaker, 0),
    }
}
