//! One attempt at a reply, with the two refusals that can be mended at once.

use dashr_sdk::credentials::{Key, Source};
use dashr_sdk::llm::{Model, Preamble, Purpose, Reply, Request, Setback};
use dashr_sdk::prelude::*;
use reqwest::Url;
use reqwest::header::HeaderValue;

use super::Endpoint;
use crate::api::{self, Api, Prompt};
use crate::facts::Thinking;
use crate::images::Pictures;
use crate::servers::Software;
use crate::stream::Stream;
use crate::{failure, http, schema};

/// Unlocks `thinking.block_binding`.
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
/// Has a LiteLLM proxy say what a reply cost.
const ASK_FOR_COST: (&str, &str) = ("x-litellm-include-cost-in-streaming-usage", "true");
/// A reply that must be shorter is cut too often to be worth its price.
const USEFUL_OUTPUT: u64 = 2000;

impl Endpoint {
    pub(super) async fn reply(&self, request: &Request) -> Result<Reply> {
        let model = &request.model;
        let base = self.base(model.base_url.as_deref().unwrap_or_default())?;
        let mut key = self.key().await?;
        let mut output = model.max_output_tokens.min(request.max_output_tokens.unwrap_or(u64::MAX));
        let (mut may_renew, mut may_shorten) = (true, true);
        loop {
            let error = match self.attempt(request, &base, key.as_ref(), output).await {
                Err(error) => error,
                reply => return reply,
            };
            let affordable = failure::affordable_tokens(&error)
                .filter(|it| (USEFUL_OUTPUT..output).contains(it));
            match (Setback::of(&error).status, &key, affordable) {
                (Some(401), Some(refused), _) if std::mem::take(&mut may_renew) => {
                    if let Some(renewed) =
                        self.shared.credentials.renew(&self.name, refused.clone()).await?
                    {
                        key = Some(renewed);
                        continue;
                    }
                }
                (Some(402), _, Some(affordable)) if std::mem::take(&mut may_shorten) => {
                    let text = format!(
                        "The credit at {} is low, so replies are limited to {affordable} tokens.",
                        self.name
                    );
                    self.warn_once("credit".into(), text).await;
                    output = affordable;
                    continue;
                }
                _ => {}
            }
            return Err(self.explain(error, &model.id(), &base, key.as_ref()));
        }
    }

    async fn attempt(
        &self,
        request: &Request,
        base: &Url,
        key: Option<&Key>,
        output: u64,
    ) -> Result<Reply> {
        let (model, shared) = (&request.model, &self.shared);
        let pictures = match model.vision {
            true => shared.gallery.prepare(&request.messages, self.vendor.image_edge).await?,
            false => Pictures::default(),
        };
        let (api, preamble) = (self.api(base, &model.name), self.fitted(&request.preamble));
        let thinking = Thinking::of(self.settings.real_name(&model.name));
        let body = api.write(&Prompt {
            session: &request.agent.id,
            model,
            preamble: &preamble,
            messages: &request.messages,
            pictures: &pictures,
            max_output_tokens: output,
            thinking,
            settings: &self.settings,
            is_single: request.purpose == Purpose::Query,
            is_on_plan: key.is_some_and(|key| key.source == Source::SignIn),
        })?;
        let purpose = json!(request.purpose);
        let mut ours = vec![
            ("content-type", "application/json"),
            ("accept", "text/event-stream"),
            ("x-dashr-session", &request.agent.id),
            ("x-dashr-purpose", api::text(&purpose)),
        ];
        ours.extend((model.base_url.as_deref() != self.vendor.base_url).then_some(ASK_FOR_COST));
        let mut headers = self.headers(base, key, &ours)?;
        if thinking == Thinking::Bound && matches!(api, Api::Anthropic) {
            headers.append("anthropic-beta", HeaderValue::from_static(BINDING_BETA));
        }
        let text_bytes = body.len().saturating_sub(pictures.bytes()) as u64;
        let (url, stream) = (http::join(base, api.path()), Stream::new(api.reader()));
        let draft =
            shared.http.exchange(url, headers, body, stream, request.on_delta.as_ref()).await?;
        self.warn_of_cut(model, text_bytes, draft.usage.prompt()).await;
        draft.finish(model, api, &preamble.tools)
    }

    /// A session has one preamble, so it is fitted once and not at every step.
    fn fitted(&self, preamble: &Arc<Preamble>) -> Arc<Preamble> {
        if preamble.tools.is_empty() {
            return preamble.clone();
        }
        let latest = &mut self.memory.lock().preamble;
        latest.take_if(|(original, _)| !Arc::ptr_eq(original, preamble) && original != preamble);
        let fit = || {
            let mut fitted = Preamble::clone(preamble);
            for tool in &mut fitted.tools {
                tool.parameters =
                    schema::fit(&tool.parameters, matches!(self.vendor.api, Api::Anthropic));
            }
            (preamble.clone(), Arc::new(fitted))
        };
        latest.get_or_insert_with(fit).1.clone()
    }

    /// A token is about four bytes of a request. It is hardly ever five, and never eight.
    async fn warn_of_cut(&self, model: &Model, bytes: u64, tokens: u64) {
        if !(1..bytes / 5).contains(&tokens) {
            return;
        }
        let place = (model.base_url.clone().unwrap_or_default(), model.name.clone());
        let served = self.memory.lock().served.get(&place).cloned().unwrap_or_default();
        let software = served.software.or(self.is_ollama().then_some(Software::Ollama));
        let window = served.told.window.unwrap_or(tokens.next_power_of_two());
        if let Some(software) = software.filter(|it| it.cuts_silently())
            && (tokens < bytes / 8 || window < bytes / 4)
        {
            let text = format!(
                "{} read only {tokens} tokens of about {}, so it seems to have cut the prompt; {}",
                self.name,
                bytes / 4,
                software.way_to_a_larger_window()
            );
            self.warn_once("cut".into(), text).await;
        }
    }
}
