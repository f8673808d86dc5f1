//! Asks a server which models it has, and with what window it really runs them.
//!
//! Each server also tells the window of training, which is the wrong one. Nothing but GET goes to
//! a server until it has shown itself to be Ollama.

use std::time::Duration;

use dashr_sdk::llm::Price;
use dashr_sdk::prelude::*;
use reqwest::Url;
use reqwest::header::HeaderMap;

use crate::api::text;
use crate::catalogue::per_million;
use crate::facts::Told;
use crate::http::{self, Http};

const PATIENCE: Duration = Duration::from_secs(5);
/// Ollama's default on a machine with less than 24 GiB of GPU memory.
const LEAST_OF_OLLAMA: u64 = 4096;

pub struct Server<'a> {
    pub http: &'a Http,
    /// Where `models` is, which mostly ends in `/v1`.
    pub base: Url,
    pub headers: HeaderMap,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Software {
    Ollama,
    LlamaCpp,
    Vllm,
    LmStudio,
}

/// A model as its server tells of it.
#[derive(Clone, Default)]
pub struct Served {
    pub name: String,
    pub software: Option<Software>,
    pub told: Told,
}

impl Software {
    /// Whether it drops part of a prompt that is too long, and says nothing.
    pub fn cuts_silently(self) -> bool {
        matches!(self, Self::Ollama | Self::LmStudio)
    }

    pub fn way_to_a_larger_window(self) -> &'static str {
        match self {
            Self::Ollama => "start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more",
            Self::LlamaCpp => "start llama-server with `-c 32768` or more",
            Self::Vllm => "start vLLM with `--max-model-len 32768` or more",
            Self::LmStudio => "load it in LM Studio with a context length of 32768 or more",
        }
    }
}

impl Server<'_> {
    /// What the server lists, with the facts that it gives there.
    pub async fn listed(&self) -> Result<Vec<Served>> {
        let url = http::join(&self.base, &["models"]);
        let listing = self.http.json(url, &self.headers, None, PATIENCE).await?;
        Ok(items(&listing["data"]).chain(items(&listing)).filter_map(listed).collect())
    }

    /// The models of a server that may be a local one. With `wanted`, only that model, which is
    /// loaded if only so its window can be known.
    pub async fn models(&self, wanted: Option<&str>) -> Result<Vec<Served>> {
        let mut listed = self.listed().await;
        if let Ok(models) = &mut listed
            && models.iter().any(|model| model.software == Some(Software::Vllm))
        {
            models.retain(|model| wanted.is_none_or(|name| name == model.name));
            return listed;
        }
        let (props, running, studio, older_studio) = tokio::join!(
            self.get("props"),
            self.get("api/ps"),
            self.get("api/v1/models"),
            self.get("api/v0/models")
        );
        let mut models = if running.get("models").is_some() {
            return Ok(self.ollama(running, wanted).await);
        } else if props["default_generation_settings"].is_object() {
            return Ok(self.llama_cpp(props, listed.unwrap_or_default(), wanted).await);
        } else if studio["models"].is_array() {
            items(&studio["models"]).filter_map(lm_studio).collect()
        } else if items(&older_studio["data"]).any(|model| model["state"].is_string()) {
            items(&older_studio["data"]).filter_map(lm_studio).collect()
        } else {
            listed?
        };
        models.retain(|model: &Served| wanted.is_none_or(|name| name == model.name));
        Ok(models)
    }

    async fn ollama(&self, mut running: Value, wanted: Option<&str>) -> Vec<Served> {
        let window_in = |running: &Value, name: &str| {
            let is_it =
                |it: &&Value| untagged(text(&it["name"])).eq_ignore_ascii_case(untagged(name));
            tokens(&items(&running["models"]).find(is_it)?["context_length"])
        };
        let names = match wanted {
            Some(name) => vec![name.to_owned()],
            None => items(&self.get("api/tags").await["models"])
                .map(|it| text(&it["name"]).into())
                .collect(),
        };
        let mut models = Vec::new();
        for name in names {
            let about = self.post("api/show", &name, PATIENCE).await;
            let can =
                |what: &str| about["capabilities"].as_array().map(|all| all.contains(&json!(what)));
            let is_in_cloud = about["remote_host"].is_string() || name.ends_with("cloud");
            if wanted.is_some() && !is_in_cloud && window_in(&running, &name).is_none() {
                self.post("api/generate", &name, self.http.idle_timeout).await;
                running = self.get("api/ps").await;
            }
            let window =
                window_in(&running, &name).or_else(|| unloaded_window(&about, is_in_cloud));
            if can("completion") != Some(false) {
                let told = Told { window, vision: can("vision"), ..Told::default() };
                models.push(Served { name, software: Some(Software::Ollama), told });
            }
        }
        models
    }

    /// It serves one model under any name, or is a router that loads each on demand.
    async fn llama_cpp(
        &self,
        mut props: Value,
        listed: Vec<Served>,
        wanted: Option<&str>,
    ) -> Vec<Served> {
        let window = |props: &Value| tokens(&props["default_generation_settings"]["n_ctx"]);
        let mut models = listed;
        if let Some(name) = wanted {
            let own = models.into_iter().find(|model| model.name == name);
            models = vec![own.unwrap_or_else(|| Served { name: name.into(), ..Served::default() })];
            if window(&props).is_none() {
                let mut url = self.at("props");
                url.query_pairs_mut().append_pair("model", name);
                let asked = self.http.json(url, &self.headers, None, self.http.idle_timeout);
                props = asked.await.unwrap_or_default();
            }
        }
        for model in &mut models {
            model.software = Some(Software::LlamaCpp);
            model.told.window = window(&props).or(model.told.window);
            model.told.vision = props["modalities"]["vision"].as_bool().or(model.told.vision);
        }
        models
    }

    /// A server's own routes start at its root, and not at `/v1`.
    fn at(&self, route: &str) -> Url {
        let mut url = self.base.clone();
        let root = self.base.path().trim_end_matches('/').trim_end_matches("/v1");
        url.set_path(&format!("{root}/{route}"));
        url
    }

    /// Null if the server has no such route.
    async fn get(&self, route: &str) -> Value {
        self.http.json(self.at(route), &self.headers, None, PATIENCE).await.unwrap_or_default()
    }

    async fn post(&self, route: &str, model: &str, patience: Duration) -> Value {
        let body = Some(json!({ "model": model, "stream": false }));
        self.http.json(self.at(route), &self.headers, body, patience).await.unwrap_or_default()
    }
}

/// An entry of `GET /models`, to which vLLM, llama.cpp and OpenRouter each add facts.
fn listed(entry: &Value) -> Option<Served> {
    let of_vllm = tokens(&entry["max_model_len"]);
    let inputs = entry["architecture"]["input_modalities"].as_array();
    let rate = |field: &str| per_million(text(&entry["pricing"][field]).parse().ok()?);
    let price = rate("prompt").zip(rate("completion")).map(|(input, output)| {
        Price::new(input, output)
            .with_cache_read(rate("input_cache_read"))
            .with_cache_write(rate("input_cache_write"))
    });
    let told = Told {
        window: of_vllm.or(tokens(&entry["meta"]["n_ctx"])).or(tokens(&entry["context_length"])),
        output: None,
        vision: inputs.map(|inputs| inputs.contains(&json!("image"))),
        cost: price,
    };
    let name = entry["id"].as_str()?.into();
    Some(Served { name, software: of_vllm.map(|_| Software::Vllm), told })
}

/// An entry of either version of its API. A model that is not loaded has no window yet.
fn lm_studio(entry: &Value) -> Option<Served> {
    let loaded = tokens(&entry["loaded_instances"][0]["config"]["context_length"]);
    let told = Told {
        window: loaded.or(tokens(&entry["loaded_context_length"])),
        vision: Some(entry["capabilities"]["vision"] == true || entry["type"] == "vlm"),
        ..Told::default()
    };
    let name = entry["key"].as_str().or(entry["id"].as_str())?.into();
    let served = Served { name, software: Some(Software::LmStudio), told };
    (!text(&entry["type"]).starts_with("embedding")).then_some(served)
}

/// What Ollama will load a model with at the least. Nothing, for one that it does not have.
fn unloaded_window(about: &Value, is_in_cloud: bool) -> Option<u64> {
    let info = &about["model_info"];
    let trained = tokens(&info[format!("{}.context_length", text(&info["general.architecture"]))]);
    let mut parameters = text(&about["parameters"]).lines();
    let own = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    trained.map(|most| if is_in_cloud { most } else { most.min(own.unwrap_or(LEAST_OF_OLLAMA)) })
}

fn untagged(name: &str) -> &str {
    name.trim_end_matches(":latest")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn tokens(field: &Value) -> Option<u64> {
    field.as_u64().filter(|count| *count > 0)
}
