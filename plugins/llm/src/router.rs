//! From a model's name to its provider, and one attempt at a reply.

use std::num::NonZeroU64;

use dashr_sdk::llm::{
    Choice, Delta, Generation, Llm, Model, Provider, Reply, Request, Setback, Spent,
};
use dashr_sdk::message::Block;
use dashr_sdk::prelude::*;
use dashr_sdk::{Table, text};

use crate::Config;

const NO_MODEL: &str = "\
no model is set, and no provider has a key. Do one of these:
  dashr demo                  watch it work with a scripted model; needs no key
  dashr login PROVIDER        store a key for deepseek, anthropic, openai, gemini or openrouter
  export DEEPSEEK_API_KEY=…   or the like for another of those
  --model ollama/MODEL        use a model that Ollama serves
  --model compat/MODEL --base-url URL   use llama.cpp, vLLM, LM Studio or a gateway";

pub struct Router {
    ctx: Context,
    config: Config,
    providers: Table<(String, Handle<dyn Provider>)>,
}

impl Router {
    pub fn new(ctx: Context, config: Config) -> Self {
        Self { ctx, config, providers: Table::new("provider") }
    }

    /// The model that the config names, or else the first that there is a key for.
    async fn configured(&self) -> Result<Option<String>> {
        if let Some(model) = given(&self.config.model) {
            return Ok(Some(model));
        }
        for (name, provider) in self.providers.visible(self.ctx.scope()) {
            if let Some(model) = provider.default_model().await? {
                return Ok(Some(format!("{name}/{model}")));
            }
        }
        Ok(None)
    }

    fn provider(&self, name: &str) -> Result<Handle<dyn Provider>> {
        if let Some((_, provider)) = self.providers.get(self.ctx.scope(), name) {
            return Ok(provider);
        }
        let known = self.names();
        let remedy = match text::nearest(name, known.iter().map(String::as_str)) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None if known.is_empty() => "add the row `providers` to the preset".to_owned(),
            None => format!("use one of {}", known.join(", ")),
        };
        Err(Code::Config
            .error(format!("there is no provider `{}`; {remedy}", text::clip(name, 60))))
    }

    fn names(&self) -> Vec<String> {
        self.providers.visible(self.ctx.scope()).into_iter().map(|(name, _)| name).collect()
    }

    /// The URL is for the configured provider alone, or another's key would be sent to it. The
    /// limits are for the configured model alone.
    fn choice(&self, provider: &str, name: &str, configured: &str) -> Choice {
        let config = &self.config;
        let (configured_provider, configured_name) = configured.split_once('/').unwrap_or_default();
        let mut choice = Choice::new(name);
        if provider.eq_ignore_ascii_case(configured_provider) {
            choice.base_url = given(&config.base_url);
            choice.effort = given(&config.effort).map(|effort| effort.to_lowercase());
            if name == configured_name {
                choice.context_window = config.context_window.map(NonZeroU64::get);
                choice.max_output_tokens = config.max_output_tokens.map(NonZeroU64::get);
                choice.vision = config.vision;
            }
        }
        choice
    }
}

#[async_trait]
impl Llm for Router {
    async fn register(
        &self,
        ctx: &Context,
        name: &str,
        provider: Handle<dyn Provider>,
    ) -> Result<Effect> {
        self.providers.insert(ctx, name, (name.to_owned(), provider)).await
    }

    async fn model(&self, name: Option<String>) -> Result<Model> {
        let configured = self.configured().await?;
        let Some(id) = given(&name).or(configured.clone()) else {
            return Err(Code::Config.error(NO_MODEL));
        };
        let Some((provider, name)) = id.split_once('/').filter(|(_, name)| !name.is_empty()) else {
            return Err(Code::Config.error(format!(
                "`{}` is no model; write PROVIDER/MODEL, where PROVIDER is one of {}",
                text::clip(&id, 100),
                self.names().join(", ")
            )));
        };
        let choice = self.choice(provider, name, configured.as_deref().unwrap_or(&id));
        self.provider(&provider.to_lowercase())?.describe(choice).await
    }

    async fn generate(&self, request: Request, cancel: Cancel) -> Result<Reply> {
        let ctx = self.ctx.within(&request.agent.scope);
        let generation =
            Generation::new(request.agent.clone(), request.purpose.clone(), request.model.clone());
        // A listener may send an attempt to any provider.
        let state = Arc::new((ctx.clone(), self.providers.visible(self.ctx.scope()), request));
        let attempt = Callback::with(state, |state, generation: Generation| async move {
            let (ctx, providers, request) = &*state;
            let wanted = &generation.model.provider;
            let Some((_, provider)) = providers.iter().find(|(name, _)| name == wanted) else {
                let message = format!("the provider `{wanted}` is gone; choose another model");
                return Err(Code::Unavailable.error(message));
            };
            let mut request = request.clone();
            request.model = generation.model;
            attempt(ctx, provider, request).await
        });
        cancel.run(ctx.waterfall(generation, attempt)).await?
    }
}

async fn attempt(
    ctx: &Context,
    provider: &Handle<dyn Provider>,
    request: Request,
) -> Result<Reply> {
    if let Some(on_delta) = &request.on_delta {
        on_delta.call(Delta::Start).await?;
    }
    let (agent, purpose) = (request.agent.id.clone(), request.purpose.clone());
    let outcome = provider.generate(request).await;
    let usage = outcome.as_ref().map_or_else(|error| Setback::of(error).usage, |it| Some(it.usage));
    if let Some(usage) = usage {
        ctx.emit(Spent::new(agent, purpose, usage)).await;
    }
    outcome.map(without_cut_calls)
}

/// Half a cell can still be valid Python, so no provider is trusted to have dropped it.
fn without_cut_calls(mut reply: Reply) -> Reply {
    if reply.is_cut && reply.message.calls().next().is_some() {
        let message = Arc::make_mut(&mut reply.message);
        message.content.retain(|block| !matches!(block, Block::ToolCall(_)));
        message.opaque = None;
    }
    reply
}

/// A blank setting, as an empty environment variable gives, is no setting.
fn given(setting: &Option<String>) -> Option<String> {
    setting.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}
