//! A model's facts, from all who know them, and the list of an endpoint's models.

use std::collections::BTreeMap;

use dashr_sdk::credentials::{Key, Source};
use dashr_sdk::llm::{Choice, Listing, Model};
use dashr_sdk::prelude::*;
use dashr_sdk::text;

use super::Endpoint;
use crate::facts::{EFFORTS, Facts, Told, UNKNOWN};
use crate::servers::Served;
use crate::vendors::Kind;

/// The prompt and one cell's output fill a smaller window.
const WORKABLE_WINDOW: u64 = 8192;

impl Endpoint {
    pub(super) async fn model(&self, choice: Choice) -> Result<Model> {
        let public = self.public_base(choice.base_url.clone()).await?;
        let (base, key) = (self.base(&public)?, self.key().await?);
        self.headers(&base, key.as_ref(), &[])?;
        if let Some(effort) = choice.effort.as_ref().filter(|it| !EFFORTS.contains(&it.as_str())) {
            let (effort, levels) = (text::clip(effort, 40), EFFORTS.join(", "));
            return Err(Code::Config.error(format!("`{effort}` is no effort; use one of {levels}")));
        }
        let served = self.served(&choice, &public, key.as_ref()).await?;
        let mut model = self.complete(&choice, &public, &served).await;
        if key.is_some_and(|key| key.source == Source::SignIn) {
            // A plan pays, and not in dollars a token.
            model.cost = self.settings.told(&model.name).cost;
        }
        self.warn_of_window(&model, &served).await;
        if let (Some(wanted), Some(taken)) = (&choice.effort, &model.effort)
            && wanted != taken
        {
            let text = format!("{} has no effort `{wanted}`, so it gets `{taken}`.", model.id());
            self.warn_once(text.clone(), text).await;
        }
        Ok(model)
    }

    pub(super) async fn list(&self, listing: Listing) -> Result<Vec<Model>> {
        let is_named = listing.provider.is_some();
        let public = self.public_base(listing.base_url.clone()).await?;
        let is_ready = self.may_be_called().await?;
        match (is_ready, is_named) {
            (true, _) => {}
            (false, true) => self.warn_once("key".into(), self.no_key().message).await,
            (false, false) => return Err(self.no_key()),
        }
        let has_own_list =
            !self.is_bundled() || matches!(self.vendor.kind, Kind::Server | Kind::Reseller);
        let asked = match has_own_list
            && is_ready
            && !listing.is_offline
            && self.vendor.kind != Kind::Azure
        {
            true => Some(self.ask_for_list(&public).await),
            false => None,
        };
        let mut all = self.names_at_hand(!matches!(asked, Some(Ok(_)))).await;
        match asked {
            Some(Ok(served)) => all.extend(served.into_iter().map(|it| (it.name.clone(), it))),
            // Most people run no Ollama, and need not hear so.
            Some(Err(_)) if !is_named && self.is_bundled() && self.vendor.kind == Kind::Server => {}
            Some(Err(error)) if all.is_empty() => return Err(error),
            Some(Err(error)) => self.warn_once("list".into(), error.message).await,
            None => {}
        }
        let mut models = Vec::new();
        for (name, served) in all {
            models.push(self.complete(&Choice::new(name), &public, &served).await);
        }
        Ok(models)
    }

    async fn ask_for_list(&self, public: &str) -> Result<Vec<Served>> {
        let (base, key) = (self.base(public)?, self.key().await?);
        let server = self.server(&base, key.as_ref())?;
        let listed = match self.vendor.kind {
            Kind::Server => server.models(None).await,
            _ => server.listed().await,
        };
        listed.map_err(|error| self.explain(error, &self.name, &base, key.as_ref()))
    }

    /// The models that the preset and the catalogue name. A server's own list outranks these.
    async fn names_at_hand(&self, are_wanted: bool) -> BTreeMap<String, Served> {
        let mut names = Vec::new();
        if are_wanted {
            if self.needs_key() && self.vendor.kind != Kind::Azure {
                names = self.shared.catalogue.offered_by(self.vendor.name).await;
            }
            let is_whole = |start: &&String| start.ends_with(char::is_alphanumeric);
            names.extend(self.settings.models.keys().filter(is_whole).cloned());
        }
        names.extend(self.default_name().map(str::to_owned));
        names.into_iter().map(|name| (name, Served::default())).collect()
    }

    /// What the server says of a model. It is asked once, and only if that can add something.
    async fn served(&self, choice: &Choice, public: &str, key: Option<&Key>) -> Result<Served> {
        let (name, place) = (&choice.name, (public.to_owned(), choice.name.clone()));
        if let Some(served) = self.memory.lock().served.get(&place) {
            return Ok(served.clone());
        }
        let told = self.settings.told(name);
        let has_window = choice.context_window.or(told.window).is_some();
        let server = self.server(&self.base(public)?, key)?;
        let models = match self.vendor.kind {
            Kind::Server if !has_window || self.is_ollama() => server.models(Some(name)).await,
            Kind::Reseller if told.cost.is_none() && self.known(name).await.cost.is_none() => {
                server.listed().await
            }
            _ => return Ok(Served::default()),
        };
        // If it does not answer, the first request will say so, and it may answer later.
        let Ok(models) = models else { return Ok(Served::default()) };
        let served = models.into_iter().find(|it| it.name == *name).unwrap_or_default();
        self.memory.lock().served.insert(place, served.clone());
        Ok(served)
    }

    pub(super) fn is_ollama(&self) -> bool {
        self.vendor.name == "ollama"
    }

    async fn known(&self, model: &str) -> Facts {
        let real = self.settings.real_name(model);
        Facts::known(self.vendor, real, &self.shared.catalogue.entries(real).await)
    }

    async fn complete(&self, choice: &Choice, public: &str, served: &Served) -> Model {
        // What a maker says of a model does not hold for the copy that someone runs at home.
        let known = match served.software {
            _ if self.is_ollama() => self.vendor.guess.clone(),
            Some(_) => UNKNOWN.clone(),
            None => self.known(&choice.name).await,
        };
        let chosen =
            Told { window: choice.context_window, vision: choice.vision, ..Told::default() };
        let facts =
            known.under(&served.told).under(&self.settings.told(&choice.name)).under(&chosen);
        let window = facts.window;
        // Some servers count the output that was asked for against the window.
        let output = choice.max_output_tokens.unwrap_or(facts.output.min(window.div_ceil(4)));
        let effort = choice.effort.as_deref().map(|wanted| facts.nearest_effort(wanted).to_owned());
        Model::new(&self.name, &choice.name, window, output.min(window))
            .with_base_url(public.to_owned())
            .with_effort(effort)
            .with_vision(facts.vision)
            .with_efforts(facts.efforts)
            .with_cost(facts.cost)
    }

    async fn warn_of_window(&self, model: &Model, served: &Served) {
        let Some(software) = served.software else { return };
        let (id, assumed, remedy) =
            (model.id(), model.context_window, software.way_to_a_larger_window());
        let text = match served.told.window {
            Some(real) if real < assumed => {
                format!(
                    "{id} runs with a window of {real} tokens, and not {assumed}, so a longer prompt will not fit; {remedy}"
                )
            }
            Some(real) if real < WORKABLE_WINDOW => {
                format!(
                    "{id} runs with a window of only {real} tokens, which is too little to work in; {remedy}"
                )
            }
            None if software.cuts_silently() => {
                format!(
                    "{id} is not loaded, so its window is unknown and {assumed} tokens are assumed; load it first, or pass --context-window"
                )
            }
            _ => return,
        };
        self.warn_once(format!("window of {id}"), text).await;
    }
}
