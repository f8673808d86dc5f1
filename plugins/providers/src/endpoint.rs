//! A provider that is reached over HTTP.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashr_sdk::host::Host;
use dashr_sdk::llm::{Choice, Model, Provider, Reply, Request, Setback};
use dashr_sdk::prelude::*;
use dashr_sdk::text;
use dashr_sdk::user::Notice;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::api::{self, Prompt};
use crate::config::Settings;
use crate::http::{Http, Stream};
use crate::images::{Gallery, Pictures};
use crate::vendors::{Key, Thinking, Vendor};

const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
/// Unlocks `thinking.block_binding`.
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
/// A shorter key is a placeholder for a local server, and hiding it would only garble a message.
const MIN_SECRET: usize = 6;

/// What all endpoints share, connections above all.
pub struct Shared {
    ctx: Context,
    host: Handle<dyn Host>,
    http: Http,
    gallery: Gallery,
}

pub struct Endpoint {
    name: String,
    vendor: &'static Vendor,
    settings: Settings,
    shared: Arc<Shared>,
    has_warned: AtomicBool,
}

impl Shared {
    pub fn new(ctx: Context, host: Handle<dyn Host>, idle_timeout: NonZeroU32) -> Self {
        let http = Http::new(Duration::from_secs(idle_timeout.get().into()));
        Self { ctx, host, http, gallery: Gallery::default() }
    }
}

#[async_trait]
impl Provider for Endpoint {
    async fn default_model(&self) -> Result<Option<String>> {
        let bundled = self.vendor.default_model.filter(|_| self.is_bundled());
        let Some(model) = self.settings.default_model.as_deref().or(bundled) else {
            return Ok(None);
        };
        Ok((!self.needs_key() || self.key().await?.is_some()).then(|| model.to_owned()))
    }

    async fn describe(&self, choice: Choice) -> Result<Model> {
        let bundled = self.vendor.base_url.filter(|_| self.is_bundled()).map(str::to_owned);
        let base_url = choice.base_url.or(self.settings.base_url.clone()).or(bundled);
        self.url(base_url.as_deref())?;
        self.headers(self.required_key().await?.as_deref(), &[])?;
        if let Some(effort) = choice.effort.as_ref().filter(|it| !EFFORTS.contains(&it.as_str())) {
            let (effort, levels) = (text::clip(effort, 40), EFFORTS.join(", "));
            return Err(Code::Config.error(format!("`{effort}` is no effort; use one of {levels}")));
        }
        let facts = self.settings.facts(self.vendor, &choice.name);
        let window = choice.context_window.unwrap_or(facts.window);
        // Some servers count the output that was asked for against the window.
        let output = choice.max_output_tokens.unwrap_or(facts.output.min(window.div_ceil(4)));
        Ok(Model::new(&self.name, choice.name, window, output.min(window))
            .with_base_url(base_url)
            .with_effort(choice.effort)
            .with_vision(choice.vision.unwrap_or(facts.vision)))
    }

    async fn generate(&self, request: Request) -> Result<Reply> {
        let key = self.required_key().await?;
        let url = self.url(request.model.base_url.as_deref())?;
        let outcome = self.attempt(&request, url.clone(), key.as_deref()).await;
        outcome.map_err(|error| self.explain(error, &request.model, &url, key.as_deref()))
    }
}

impl Endpoint {
    pub fn new(
        name: &str,
        vendor: &'static Vendor,
        settings: Settings,
        shared: Arc<Shared>,
    ) -> Self {
        Self { name: name.to_owned(), vendor, settings, shared, has_warned: AtomicBool::new(false) }
    }

    async fn attempt(&self, request: &Request, url: Url, key: Option<&str>) -> Result<Reply> {
        let (api, model, shared) = (self.vendor.api, &request.model, &self.shared);
        let pictures = match model.vision {
            true => shared.gallery.prepare(&request.messages, self.vendor.image_edge).await?,
            false => Pictures::default(),
        };
        let thinking = self.vendor.facts(&model.name).thinking;
        let body = api.write(&Prompt {
            session: &request.agent.id,
            model,
            preamble: &request.preamble,
            messages: &request.messages,
            pictures: &pictures,
            max_output_tokens: model
                .max_output_tokens
                .min(request.max_output_tokens.unwrap_or(u64::MAX)),
            thinking,
            settings: &self.settings,
        })?;
        let purpose = json!(request.purpose);
        let attribution =
            [("x-dashr-session", &*request.agent.id), ("x-dashr-purpose", api::text(&purpose))];
        let (mut headers, bytes) = (self.headers(key, &attribution)?, body.len() as u64);
        if thinking == Thinking::Bound {
            headers.append("anthropic-beta", HeaderValue::from_static(BINDING_BETA));
        }
        let (stream, on_delta) = (Stream::new(api.reader()), request.on_delta.as_ref());
        let draft = shared.http.exchange(url, headers, body, stream, on_delta).await?;
        if self.vendor.cuts_silently && !model.vision {
            self.warn_of_cut(bytes, draft.usage.prompt()).await;
        }
        draft.finish(model, api)
    }

    /// No tokenizer gets eight bytes of a real request into a token.
    async fn warn_of_cut(&self, bytes: u64, tokens: u64) {
        if (1..bytes / 8).contains(&tokens) && !self.has_warned.swap(true, Ordering::Relaxed) {
            let text = format!(
                "{} read only {tokens} tokens of about {}, so it seems to have cut the prompt. \
                 Start it with a larger OLLAMA_CONTEXT_LENGTH, and pass that as --context-window.",
                self.name,
                bytes / 4
            );
            self.shared.ctx.emit(Notice::warning(text)).await;
        }
    }

    fn is_bundled(&self) -> bool {
        self.name == self.vendor.name
    }

    fn needs_key(&self) -> bool {
        self.is_bundled() && matches!(self.vendor.key, Key::Required(_))
    }

    /// An added provider never gets the key of the one that it is like.
    fn key_variable(&self) -> Option<String> {
        match self.vendor.key {
            _ if !self.is_bundled() => {
                Some(format!("{}_API_KEY", self.name.to_uppercase().replace('-', "_")))
            }
            Key::Required(variable) | Key::Optional(variable) => Some(variable.to_owned()),
            Key::Unused => None,
        }
    }

    async fn key(&self) -> Result<Option<String>> {
        let Some(variable) = self.key_variable() else { return Ok(None) };
        let key = self.shared.host.key(&self.name, &variable).await?;
        Ok(key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()))
    }

    async fn required_key(&self) -> Result<Option<String>> {
        match self.key().await? {
            None if self.needs_key() => {
                Err(Code::Config.error(format!("{} has no key; {}", self.name, self.key_remedy())))
            }
            key => Ok(key),
        }
    }

    fn key_remedy(&self) -> String {
        match self.key_variable() {
            Some(variable) if self.is_bundled() => {
                format!("set {variable}, or run `dashr login {}`", self.name)
            }
            Some(variable) => format!("set {variable}"),
            None => "to send a key, use the provider `compat`".to_owned(),
        }
    }

    fn url(&self, base: Option<&str>) -> Result<Url> {
        let remedy = "pass one such as `--base-url http://127.0.0.1:8080/v1`";
        let fault = |what: &str| Code::Config.error(format!("{} {what}; {remedy}", self.name));
        let unfit = || fault("has a base URL that is no http:// or https:// address");
        let base = base.ok_or_else(|| fault("has no base URL"))?;
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(unfit)?;
        url.path_segments_mut()
            .map_err(|()| unfit())?
            .pop_if_empty()
            .extend(self.vendor.api.path());
        Ok(url)
    }

    fn headers(&self, key: Option<&str>, attribution: &[(&str, &str)]) -> Result<HeaderMap> {
        let of_api = self.vendor.api.headers(key);
        let all = [("content-type", "application/json"), ("accept", "text/event-stream")]
            .into_iter()
            .chain(of_api.iter().map(|(name, value)| (*name, value.as_str())))
            .chain(self.settings.headers.iter().map(|(name, value)| (&**name, &**value)))
            .chain(attribution.iter().copied());
        all.map(|(name, value)| match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) => Ok((name, value)),
            _ => Err(Code::Config.error(format!(
                "the header `{name}` of {} holds a character that HTTP forbids, such as a line \
                 break; correct the key or the preset",
                self.name
            ))),
        })
        .try_fold(HeaderMap::new(), |mut headers, pair| {
            let (name, value) = pair?;
            headers.insert(name, value);
            Ok(headers)
        })
    }

    /// Says who failed and what to do, with nothing secret and nothing that a terminal obeys.
    fn explain(&self, mut error: Error, model: &Model, url: &Url, key: Option<&str>) -> Error {
        let in_url = url.query().into_iter().flat_map(|query| query.split(['&', '=']).skip(1));
        let in_headers = self.settings.headers.values().filter_map(|it| it.rsplit(' ').next());
        let secrets = key.into_iter().chain(url.password()).chain(in_url).chain(in_headers);
        for secret in secrets.filter(|secret| secret.len() >= MIN_SECRET) {
            error.message = error.message.replace(secret, "[hidden]");
        }
        let remedy = match Setback::of(&error).status {
            _ if error.code != Code::Failed => String::new(),
            Some(401 | 403) => format!("; {}", self.key_remedy()),
            Some(402) => "; add credit to the account, or choose another model".to_owned(),
            Some(301..=308 | 404 | 405) => {
                format!("; check the model's name, and that {} is the API's path", url.path())
            }
            _ => String::new(),
        };
        let said = text::inert(&text::headline(&error.message, 600));
        let said = if remedy.is_empty() { &said } else { said.trim_end_matches('.') };
        let origin = url.origin().ascii_serialization();
        error.message = format!("{} at {origin}: {said}{remedy}", model.id());
        error
    }
}
