//! `/cost` and `/context`.

use dashr_sdk::llm::Usage;
use dashr_sdk::prelude::*;
use dashr_transcript::context::shares;
use dashr_transcript::rounded;

use super::Use;
use crate::protocol::{Commanded, total};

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
        let (used, parts) = shares(&preamble, &root.session.surface().await?, state.context);
        let window = state.model.map_or(0, |model| model.context_window);
        let share = used * 100 / window.max(1);
        let mut text = format!(
            "{} of {} tokens ({share}%). The parts are estimates.\n",
            rounded(used),
            rounded(window)
        );
        for (part, tokens) in parts {
            let bar = "▇".repeat((tokens * BAR_CELLS).div_ceil(used.max(1)) as usize);
            text += &format!("{part:25}{:>8}  {bar}\n", rounded(tokens));
        }
        Ok(text.into())
    }
}
