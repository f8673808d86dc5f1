//! `web_search`, through SearXNG, Brave or Tavily.

use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;
use dashr_sdk::tools::{Call, Tool};
use reqwest::header::ACCEPT;
use reqwest::{Client, RequestBuilder, StatusCode};
use url::Url;

use crate::{Config, Web, http};

const DESCRIPTION: &str = "Searches the web.

It gives up to ten results. Fetch a result's `url` for more than its snippet. It is UNAVAILABLE \
until the user has set up a search engine.";

const MAX_RESULTS: usize = 10;
const MAX_RESPONSE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Searxng,
    Brave,
    Tavily,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    query: String,
}

#[derive(Serialize, JsonSchema)]
struct Results {
    results: Vec<Hit>,
}

#[derive(Serialize, JsonSchema)]
struct Hit {
    title: String,
    url: String,
    snippet: String,
}

pub fn tool(web: Arc<Web>) -> Tool {
    Tool::typed("web_search", DESCRIPTION, web, |web, args: Args, call: Call| async move {
        if args.query.trim().is_empty() {
            return Err(Code::InvalidArgs.error("`query` must not be blank"));
        }
        web.online(&call, search(&web, args.query.trim())).await
    })
}

/// Refuses a config that no search could work with.
pub fn check(config: &Config) -> Result<()> {
    match (&config.search_url, config.search) {
        (Some(url), _) => http::parse_url(url, None)
            .map(drop)
            .map_err(|error| Code::Config.error(format!("`web.search_url`: {error}"))),
        (None, Some(Engine::Searxng)) => {
            Err(Code::Config
                .error("SearXNG needs the address of an instance; set `web.search_url`"))
        }
        (None, _) => Ok(()),
    }
}

async fn search(web: &Web, query: &str) -> Result<Results> {
    let (engine, key) = choose(web).await?;
    let name = engine.name();
    let base = web.config.search_url.as_deref().unwrap_or(engine.base_url());
    let base = http::parse_url(base, None)?;
    let client = dashr_sdk::http::client(&base, |builder| builder).await?;
    let request = engine.request(&client, base, &key, query);
    let sent = request.header(ACCEPT, "application/json").send().await;
    let response = sent.map_err(|error| http::failure(error).context(format!("asking {name}")))?;
    let status = response.status();
    let (body, _) = http::read(response, MAX_RESPONSE_BYTES).await?;
    let answer = serde_json::from_slice::<Value>(&body).ok().filter(|_| status.is_success());
    let Some(answer) = answer else {
        let remedy = match (engine, status) {
            (_, StatusCode::TOO_MANY_REQUESTS) => "wait, then try again",
            _ if status.is_server_error() => "try again later",
            (Engine::Searxng, _) => {
                "the user must check `web.search_url`, and that the instance \
                                     allows the `json` format"
            }
            _ => "the user must check the key and its quota",
        };
        return Err(Code::Failed.error(format!("{name} gave no results ({status}); {remedy}")));
    };
    Ok(Results { results: engine.hits(&answer) })
}

/// The engine to use, and its key.
pub async fn choose(web: &Web) -> Result<(Engine, String)> {
    let candidates = match (web.config.search, &web.config.search_url) {
        (Some(engine), _) => vec![engine],
        (None, Some(_)) => vec![Engine::Searxng],
        (None, None) => vec![Engine::Brave, Engine::Tavily],
    };
    let host = web.ctx.service::<dyn Host>().await?;
    for engine in candidates {
        let name = engine.name();
        let key = match engine {
            Engine::Searxng => Some(String::new()),
            _ => host.key(name, &format!("{}_API_KEY", name.to_uppercase())).await?,
        };
        if let Some(key) = key {
            return Ok((engine, key));
        }
    }
    Err(Code::Unavailable.error(
        "no search engine is set up; the user can set BRAVE_API_KEY or TAVILY_API_KEY, or \
         `web.search_url` for SearXNG. `web_fetch` works without one",
    ))
}

impl Engine {
    fn name(self) -> &'static str {
        match self {
            Self::Searxng => "searxng",
            Self::Brave => "brave",
            Self::Tavily => "tavily",
        }
    }

    fn base_url(self) -> &'static str {
        match self {
            Self::Searxng => "",
            Self::Brave => "https://api.search.brave.com",
            Self::Tavily => "https://api.tavily.com",
        }
    }

    fn request(self, client: &Client, mut url: Url, key: &str, query: &str) -> RequestBuilder {
        let path = if self == Self::Brave { "/res/v1/web/search" } else { "/search" };
        let base = url.path().trim_end_matches('/').trim_end_matches(path);
        url.set_path(&format!("{base}{path}"));
        match self {
            Self::Searxng => {
                url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
                client.get(url)
            }
            Self::Brave => {
                url.query_pairs_mut()
                    .append_pair("q", query)
                    .append_pair("text_decorations", "false");
                client.get(url).header("x-subscription-token", key)
            }
            Self::Tavily => {
                let body = json!({ "query": query, "max_results": MAX_RESULTS });
                client.post(url).bearer_auth(key).json(&body)
            }
        }
    }

    fn hits(self, answer: &Value) -> Vec<Hit> {
        let (results, snippet) = match self {
            Self::Brave => (&answer["web"]["results"], "description"),
            Self::Searxng | Self::Tavily => (&answer["results"], "content"),
        };
        let hits = results.as_array().into_iter().flatten().filter_map(|result| {
            let text = |key, limit| headline(result[key].as_str().unwrap_or_default(), limit);
            let url = result["url"].as_str()?.to_owned();
            Some(Hit { title: text("title", 200), url, snippet: text(snippet, 1_000) })
        });
        hits.take(MAX_RESULTS).collect()
    }
}
