//! A provider that is reached over HTTP.

mod address;
mod attempt;
mod explain;
mod models;

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::time::Duration;

use dashr_sdk::credentials::{Account, Credentials, Key, is_secret_name};
use dashr_sdk::llm::{Choice, Listing, Model, Preamble, Provider, Reply, Request};
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::catalogue::Editions;
use crate::config::Settings;
use crate::http::Http;
use crate::images::Gallery;
use crate::servers::Served;
use crate::sign_in;
use crate::vendors::{Kind, Vendor};

/// What all endpoints share, connections above all.
pub struct Shared {
    ctx: Context,
    home: Utf8PathBuf,
    credentials: Handle<dyn Credentials>,
    pub catalogue: Arc<Editions>,
    http: Arc<Http>,
    gallery: Gallery,
}

pub struct Endpoint {
    name: String,
    vendor: &'static Vendor,
    settings: Settings,
    shared: Arc<Shared>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// Each base URL as it was given, by the form without secrets that a [`Model`] holds.
    base_urls: HashMap<String, String>,
    /// What a server has said of a model, by base URL and name.
    served: HashMap<(String, String), Served>,
    /// The latest preamble, and the same with schemas that the provider accepts.
    preamble: Option<(Arc<Preamble>, Arc<Preamble>)>,
    /// The subjects on which the person has been warned.
    warned_of: HashSet<String>,
}

impl Shared {
    pub async fn new(ctx: Context, home: Utf8PathBuf, idle_timeout: NonZeroU32) -> Result<Self> {
        Ok(Self {
            credentials: ctx.service().await?,
            catalogue: Arc::new(Editions::new(ctx.clone(), &home)),
            http: Arc::new(Http::new(Duration::from_secs(idle_timeout.get().into()))),
            gallery: Gallery::default(),
            ctx,
            home,
        })
    }
}

#[async_trait]
impl Provider for Endpoint {
    async fn default_model(&self) -> Result<Option<String>> {
        let Some(model) = self.default_name() else { return Ok(None) };
        Ok(self.may_be_called().await?.then(|| model.to_owned()))
    }

    async fn describe(&self, choice: Choice) -> Result<Model> {
        self.model(choice).await
    }

    async fn generate(&self, request: Request) -> Result<Reply> {
        self.reply(&request).await
    }

    async fn models(&self, listing: Listing) -> Result<Vec<Model>> {
        self.list(listing).await
    }
}

impl Endpoint {
    pub fn new(
        name: &str,
        vendor: &'static Vendor,
        settings: Settings,
        shared: Arc<Shared>,
    ) -> Self {
        Self { name: name.to_owned(), vendor, settings, shared, memory: Mutex::default() }
    }

    pub async fn declare_secrets(&self, ctx: &Context) -> Result<()> {
        let (settings, shared) = (&self.settings, &self.shared);
        let sign_in = sign_in::of(self.vendor, settings, &shared.home, &shared.http);
        let account = Account::new(&self.name)
            .with_title(if self.is_bundled() { self.vendor.title } else { &self.name })
            .with_variables(self.variables())
            .with_command(settings.key_command.clone())
            .with_sign_in(sign_in.filter(|_| self.is_bundled()))
            .with_gives_model(self.needs_key() && self.default_name().is_some());
        shared.credentials.declare(ctx, account).await?;
        let headers = settings.headers.iter().filter(|(name, _)| is_secret_name(name));
        let values: Vec<_> = headers.map(|it| it.1).chain(&settings.base_url).cloned().collect();
        if !values.is_empty() {
            shared.credentials.conceal(ctx, values).await?;
        }
        Ok(())
    }

    fn is_bundled(&self) -> bool {
        self.settings.like.is_none()
    }

    fn needs_key(&self) -> bool {
        self.is_bundled() && self.vendor.kind != Kind::Server
    }

    fn default_name(&self) -> Option<&str> {
        let bundled = self.vendor.default_model.filter(|_| self.is_bundled());
        self.settings.default_model.as_deref().or(bundled)
    }

    /// An added provider never gets the key of the one that it is like.
    fn variables(&self) -> Vec<String> {
        match self.is_bundled() {
            true => self.vendor.variables.iter().map(|&variable| variable.into()).collect(),
            false => vec![format!("{}_API_KEY", self.name.to_uppercase().replace('-', "_"))],
        }
    }

    /// Whether it has what it needs. No command is run to find out.
    async fn may_be_called(&self) -> Result<bool> {
        if !self.needs_key() || self.settings.key_command.is_some() {
            return Ok(true);
        }
        // An error of a sign-in belongs to the first request, and not to the choice of a model.
        match self.shared.credentials.key(&self.name).await {
            Err(error) if error.code == Code::Config => Err(error),
            key => Ok(!matches!(key, Ok(None))),
        }
    }

    async fn key(&self) -> Result<Option<Key>> {
        match self.shared.credentials.key(&self.name).await? {
            None if self.needs_key() => Err(self.no_key()),
            key => Ok(key),
        }
    }

    async fn warn_once(&self, subject: String, text: String) {
        if self.memory.lock().warned_of.insert(subject) {
            self.shared.ctx.emit(Notice::warning(text)).await;
        }
    }
}
