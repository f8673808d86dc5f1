//! From a model's name to its provider, and one attempt at a reply.

use std::collections::HashSet;
use std::num::NonZeroU64;

use dashr_sdk::llm::{
    Advice, Choice, Delta, Generation, Listing, Llm, Model, Price, Problem, Provider, Reply,
    Request, Setback, Spent, Usage,
};
use dashr_sdk::message::Block;
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use dashr_sdk::{Table, text};

use crate::Config;

const NO_MODEL: &str = "no model is set, and no provider has a key";
const WAYS_TO_A_MODEL: &str = "\
Do one of these:
  dashr demo                  watch it work with a scripted model; needs no key
  dashr login PROVIDER        log in to deepseek, anthropic, openai, gemini, openrouter or another
  export DEEPSEEK_API_KEY=…   or the like for another of those
  --model ollama/MODEL        use a model that Ollama serves
  --model compat/MODEL --base-url URL   use llama.cpp, vLLM, LM Studio or a gateway";

pub struct Router {
    pub ctx: Context,
    pub config: Config,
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
        for (name, provider) in self.providers() {
            if let Some(model) = provider.default_model().await? {
                return Ok(Some(format!("{name}/{model}")));
            }
        }
        Ok(None)
    }

    /// Of two with one name the first in order counts, so a plugin's own provider is not broken
    /// by a release that bundles that name.
    fn providers(&self) -> Vec<(String, Handle<dyn Provider>)> {
        let (mut providers, mut names) = (self.providers.visible(self.ctx.scope()), HashSet::new());
        providers.retain(|(name, _)| names.insert(name.clone()));
        providers
    }

    fn provider(&self, name: &str) -> Result<Handle<dyn Provider>> {
        if let Some((_, provider)) = self.providers().into_iter().find(|(it, _)| it == name) {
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
        self.providers().into_iter().map(|(name, _)| name).collect()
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

    /// One provider's models, as `model` would give the configured one.
    async fn models_of(
        &self,
        name: &str,
        listing: &Listing,
        configured: &str,
    ) -> Result<Vec<Model>> {
        let base_url = listing.base_url.clone().or(self.choice(name, "", configured).base_url);
        let models = self.provider(name)?.models(listing.clone().with_base_url(base_url)).await;
        let mut models = match models {
            Err(error) if error.code == Code::Unavailable => Vec::new(),
            Err(error) if error.code == Code::Config && listing.provider.is_none() => Vec::new(),
            models => models?,
        };
        if configured.split_once('/').is_some_and(|it| it.0.eq_ignore_ascii_case(name))
            && let Ok(own) = self.model(None).await
        {
            models.retain(|model| model.name != own.name);
            models.insert(0, own);
        }
        Ok(models)
    }

    /// One reply, through the listeners of [`Generation`].
    pub async fn ask(&self, request: Request) -> Result<Reply> {
        let ctx = self.ctx.within(&request.agent.scope);
        let generation =
            Generation::new(request.agent.clone(), request.purpose.clone(), request.model.clone());
        // A listener may send an attempt to any provider.
        let state = Arc::new((ctx.clone(), self.providers(), request));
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
        ctx.waterfall(generation, attempt).await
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
        let label = format!("{name} of {}", ctx.row());
        self.providers.insert(ctx, &label, (name.to_owned(), provider)).await
    }

    async fn model(&self, name: Option<String>) -> Result<Model> {
        let configured = self.configured().await?;
        let Some(id) = given(&name).or(configured.clone()) else {
            let error = Code::Config.error(format!("{NO_MODEL}. {WAYS_TO_A_MODEL}"));
            return Err(Advice::new(Problem::NoModel, NO_MODEL, WAYS_TO_A_MODEL).attach(error));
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
        match self.config.fallback.is_empty() {
            true => cancel.run(self.ask(request)).await?,
            false => cancel.run(self.with_fallbacks(request)).await?,
        }
    }

    async fn models(&self, listing: Listing) -> Result<Vec<Model>> {
        let configured = self.configured().await?.unwrap_or_default();
        if let Some(name) = &listing.provider {
            return self.models_of(&name.to_lowercase(), &listing, &configured).await;
        }
        // One server's URL must not get every provider's key.
        let (names, listing) = (self.names(), listing.with_base_url(None));
        let each = names.iter().map(|name| self.models_of(name, &listing, &configured));
        let mut all = Vec::new();
        for models in futures::future::join_all(each).await {
            match models {
                Ok(models) => all.extend(models),
                Err(error) => self.ctx.emit(Notice::warning(error.message)).await,
            }
        }
        Ok(all)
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
    let price = request.model.cost.clone();
    let spend = async |usage| {
        let usage = priced(usage, price.as_ref());
        ctx.emit(Spent::new(agent, purpose, usage)).await;
        usage
    };
    match provider.generate(request).await {
        Ok(reply) => {
            let usage = spend(reply.usage).await;
            Ok(without_cut_calls(reply.with_usage(usage)))
        }
        Err(error) => {
            if let Some(usage) = Setback::of(&error).usage {
                spend(usage).await;
            }
            Err(error)
        }
    }
}

/// The provider's own figure wins. A reply that nobody counted is not free.
fn priced(usage: Usage, price: Option<&Price>) -> Usage {
    match usage.total() {
        0 => usage.with_is_partial(true),
        _ => usage.with_cost(usage.cost.or(price.map(|price| price.of(&usage)))),
    }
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
