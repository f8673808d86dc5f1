//! One compaction: prune large results, or summarise all but the tail.

use dashr_sdk::agents::Agent;
use dashr_sdk::compaction::{Compacted, Compacting, Pruned, Pruning, SOURCE, Summarised};
use dashr_sdk::kernels::Kernels;
use dashr_sdk::llm::{Model, Purpose, Request, Usage};
use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Entry, Query, Span};
use dashr_sdk::text;
use dashr_sdk::user::Notice;

use crate::compactor::Compactor;
use crate::meter::{self, Priced, Reading};
use crate::plan::{self, Limits};
use crate::prune::pruned;
use crate::summary::{self, Failure, Writer};

/// Under pressure, a summary that could free less than this is not worth a request.
const MIN_GAIN: u64 = 256;
const SUMMARY_TOKENS: std::ops::RangeInclusive<u64> = 100..=2_500;
const MAX_NAMES_CHARACTERS: usize = 4_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Reason<'a> {
    Pressure,
    /// The provider refused the request.
    Overflow,
    /// It refused again, so even the newest messages must go.
    LastResort,
    /// Someone asked, perhaps with instructions.
    Demand(&'a str),
}

pub struct Job<'a> {
    pub compactor: &'a Compactor,
    pub agent: &'a Agent,
    pub model: &'a Model,
    pub cancel: &'a Cancel,
}

impl Job<'_> {
    /// Says whether the surface has changed.
    pub async fn run(&self, reason: Reason<'_>) -> Result<bool> {
        let (before, limits) = self.read().await?;
        let outcome = self.shorten(reason, &before, limits).await;
        let (after, _) = self.read().await?;
        let seqs = |reading: &Reading| reading.nodes.iter().map(|it| it.seq).collect::<Vec<_>>();
        let has_changed = seqs(&before) != seqs(&after);
        if has_changed {
            let (before, after) = (before.tokens, after.tokens);
            let text = format!("Compacted the context from about {before} tokens to {after}.");
            self.ctx().emit(Notice::new(text)).await;
        }
        outcome.map(|()| has_changed)
    }

    pub async fn read(&self) -> Result<(Reading, Limits)> {
        self.compactor.read(self.agent, self.model).await
    }

    pub fn ctx(&self) -> Context {
        self.compactor.ctx.within(&self.agent.scope)
    }

    async fn shorten(&self, reason: Reason<'_>, reading: &Reading, limits: Limits) -> Result<()> {
        let nodes = &reading.nodes[..];
        let (seen, fresh) = nodes.split_at(plan::fresh(nodes));
        let is_enough = |span: &[Priced]| {
            let saved = span.iter().filter_map(|node| {
                Some(node.tokens.saturating_sub(reading.price(&pruned(&node.message, None)?)))
            });
            reading.tokens.saturating_sub(saved.sum()) < limits.trigger
        };
        if reason == Reason::Pressure
            && let Some(span) = [seen, nodes].into_iter().find(|span| is_enough(span))
        {
            return self.prune(span).await;
        }
        // Pruning what is about to be summarised would spoil the cache, so that waits unless the
        // span could not be sent whole.
        let is_refused = matches!(reason, Reason::Overflow | Reason::LastResort);
        if is_refused || reading.fixed + meter::sum(seen) > limits.room {
            self.prune(seen).await?;
        }
        if reason == Reason::LastResort || meter::sum(fresh) > limits.retain {
            self.prune(fresh).await?;
        }
        let outcome = self.summarise(reason).await;
        if outcome.is_err() && !self.cancel.is_cancelled() {
            let (reading, _) = self.read().await?;
            self.prune(&reading.nodes[..plan::fresh(&reading.nodes)]).await?;
        }
        outcome
    }

    async fn prune(&self, span: &[Priced]) -> Result<()> {
        for node in span.iter().filter(|node| pruned(&node.message, None).is_some()) {
            let way_back = self.ctx().serial(Pruning::new(self.agent.clone(), node.seq)).await?;
            let Some(copy) = pruned(&node.message, way_back.as_deref()) else { continue };
            let entry = Entry::of(&Pruned::new())?.showing(copy);
            self.agent.session.append(entry.with_replaces(Span::new(node.seq, node.seq))).await?;
        }
        Ok(())
    }

    async fn summarise(&self, reason: Reason<'_>) -> Result<()> {
        let (reading, limits) = self.read().await?;
        let nodes = &reading.nodes[..];
        let mut cut = match reason {
            Reason::Pressure => plan::tail(nodes, limits.retain),
            Reason::LastResort => nodes.len(),
            _ => plan::tail(nodes, limits.retain.min(meter::sum(nodes) / 4)),
        };
        if reading.fixed + meter::sum(&nodes[cut..]) > limits.window {
            cut = nodes.len();
        }
        let (span, tail) = nodes.split_at(cut);
        let request = self.request_to_repeat(span, tail).await?;
        let request_seq = request.as_ref().map(|(seq, _)| *seq);
        let least = if reason == Reason::Pressure { MIN_GAIN } else { 1 };
        let (Some(first), Some(last)) = (span.first(), span.last()) else { return Ok(()) };
        if plan::gain(span, request_seq) < least {
            return Ok(());
        }

        let compacting = Compacting::new(self.agent.clone(), reason.name());
        self.ctx().parallel(compacting.with_cancel(self.cancel.clone())).await?;
        self.ctx().emit(Notice::new("Summarising the older context…")).await;
        let replaced = meter::sum(span.iter().filter(|node| Some(node.seq) != request_seq));
        let target = (replaced / 4).min(limits.trigger.saturating_sub(reading.fixed) / 6);
        let target = target.clamp(*SUMMARY_TOKENS.start(), *SUMMARY_TOKENS.end());
        let mut writer = self.writer(reason, &reading, limits, target).await?;
        let written =
            writer.write(span).await.and_then(|text| match meter::of_text(&text) < replaced {
                true => Ok(text),
                false => Err(Failure::Unusable("it was no shorter than what it stands for")),
            });
        let text = match written {
            Ok(text) => text,
            Err(Failure::Error(error)) => return Err(error),
            Err(Failure::Unusable(why))
                if matches!(reason, Reason::Pressure | Reason::Demand(_)) =>
            {
                return Err(Code::Failed.error(format!("the summary was not used, because {why}")));
            }
            Err(Failure::Unusable(why)) => {
                let text =
                    format!("The summary was not used, because {why}; an excerpt stands in.");
                self.ctx().emit(Notice::warning(text)).await;
                summary::excerpt(span, target)
            }
        };
        let message = self.message(&text, request.as_ref().map(|(_, message)| &**message)).await;
        let record = Summarised::new(reason.name(), reading.tokens).with_request(request_seq);
        let entry = Entry::of(&record.with_usage(writer.usage))?.showing(message);
        self.agent.session.append(entry.with_replaces(Span::new(first.seq, last.seq))).await?;
        self.ctx().emit(Compacted::new(self.agent.clone())).await;
        Ok(())
    }

    async fn writer<'a>(
        &'a self,
        reason: Reason<'a>,
        reading: &Reading,
        limits: Limits,
        target: u64,
    ) -> Result<Writer<'a>> {
        let Compactor { agents, llm, config, .. } = self.compactor;
        let output = self.model.max_output_tokens.min(config.max_summary_tokens.get());
        let output = output.min(limits.window / 4).max(2 * target);
        let preamble = agents.preamble(&self.agent.id).await?;
        let (agent, model) = (self.agent.clone(), self.model.clone());
        let request = Request::new(agent, Purpose::Compaction, model, preamble, Vec::new());
        let room = limits.window.min(self.model.context_window.saturating_sub(output));
        Ok(Writer {
            llm: &**llm,
            request: request.with_max_output_tokens(output),
            cancel: self.cancel.clone(),
            window: limits.window,
            room: room.saturating_sub(reading.fixed),
            fixed: reading.fixed.min(room),
            target,
            instructions: if let Reason::Demand(instructions) = reason { instructions } else { "" },
            usage: Usage::new(),
        })
    }

    /// The latest request, unless the tail holds it. An earlier summary may have taken it already.
    async fn request_to_repeat(
        &self,
        span: &[Priced],
        tail: &[Priced],
    ) -> Result<Option<(u64, Arc<Message>)>> {
        if tail.iter().any(|node| node.message.is_request()) {
            return Ok(None);
        }
        if let Some(node) = span.iter().rfind(|node| node.message.is_request()) {
            return Ok(Some((node.seq, node.message.clone())));
        }
        let session = &self.agent.session;
        let Some(seq) = session.last::<Summarised>().await?.and_then(|it| it.request) else {
            return Ok(None);
        };
        let event = session.read(Query::new().with_seqs(vec![seq])).await?.pop();
        Ok(event.and_then(|event| Some((seq, event.entry.message?))))
    }

    async fn message(&self, summary: &str, request: Option<&Message>) -> Message {
        let opening = "The conversation up to here was compacted into this summary.";
        let mut message =
            Message::user(SOURCE, format!("{opening}\n<summary>\n{summary}\n</summary>"));
        let text = |text: String| Block::Text { text };
        match self.variables().await {
            Ok(names) if names.is_empty() => {}
            Ok(names) => message.content.push(text(format!("The kernel still holds: {names}"))),
            Err(error) => self.ctx().report("listing the kernel's variables", error).await,
        }
        if let Some(request) = request {
            message
                .content
                .push(text("The user's latest request, word for word:\n<request>".into()));
            message.content.extend(request.content.iter().cloned());
            message.content.push(text("</request>".into()));
        }
        message
    }

    async fn variables(&self) -> Result<String> {
        let Some(kernels) = self.ctx().optional::<dyn Kernels>().await? else {
            return Ok(String::new());
        };
        let mut variables = kernels.variables(self.agent).await?;
        // If the list must be cut, modules are the easiest to get back.
        variables.sort_by_key(|variable| variable.kind == "module");
        let names: Vec<_> = variables.into_iter().map(|variable| variable.name).collect();
        Ok(text::clip(&names.join(", "), MAX_NAMES_CHARACTERS))
    }
}

impl Reason<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::Pressure => "pressure",
            Self::Overflow | Self::LastResort => "overflow",
            Self::Demand(_) => "demand",
        }
    }
}
