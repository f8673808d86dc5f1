//! The config of a row, and the server that it names.

use std::collections::{BTreeMap, HashMap};

use dashr_sdk::credentials::{Account, is_secret_name};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Process;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The program of a server on stdio. It runs in the workspace, outside the sandbox.
    command: Option<String>,
    /// Its arguments.
    args: Vec<Scalar>,
    /// Variables to set for it.
    env: BTreeMap<String, Scalar>,
    /// Where it starts, if not in the workspace.
    cwd: Option<String>,
    /// The address of a server on HTTP.
    url: Option<String>,
    /// Whether that speaks the older SSE transport, and not streamable HTTP.
    sse: bool,
    /// Headers to send to it.
    headers: BTreeMap<String, Scalar>,
    /// The most seconds that a call takes.
    #[schemars(range(min = 1))]
    pub timeout: u32,
    /// The most seconds that the server takes to start, or to list its tools.
    #[schemars(range(min = 1))]
    pub start_timeout: u32,
}

// People write `PORT: 8080` and `DEBUG: true` without quotes.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

/// Where a server is.
pub enum Endpoint {
    Stdio(Process),
    Http { url: Url, headers: HashMap<HeaderName, HeaderValue>, is_sse: bool },
}

impl Endpoint {
    /// What a sign-in to it is kept under, unless it has a key of its own or needs none.
    pub fn account(&self) -> Option<Account> {
        match self {
            Self::Http { url, headers, .. } if !headers.contains_key(&AUTHORIZATION) => {
                Some(crate::account(url))
            }
            _ => None,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            url: None,
            sse: false,
            headers: BTreeMap::new(),
            timeout: 120,
            start_timeout: 60,
        }
    }
}

impl Config {
    /// The values that may be secrets, or hold one.
    pub fn secrets(&self) -> Vec<String> {
        let named = self.env.iter().chain(&self.headers).filter(|(name, _)| is_secret_name(name));
        let texts = named.filter_map(|(_, value)| match value {
            Scalar::Text(text) => Some(text),
            _ => None,
        });
        texts.chain(&self.url).cloned().collect()
    }

    /// No error repeats a value, as any may hold a secret.
    pub fn endpoint(&self) -> Result<Endpoint> {
        let wrong = |text: &str| Code::Config.error(text);
        match (&self.command, &self.url) {
            (Some(command), None) if self.headers.is_empty() => {
                let env = self.env.iter().map(|(name, value)| (name.clone(), value.text()));
                let process = Process::new(command)
                    .with_args(self.args.iter().map(Scalar::text).collect())
                    .with_env(env.collect())
                    .with_cwd(self.cwd.clone().map(Utf8PathBuf::from));
                Ok(Endpoint::Stdio(process.with_unconfined(true)))
            }
            (None, Some(url)) if self.args.is_empty() && self.env.is_empty() => {
                let url = Url::parse(url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
                let url =
                    url.ok_or_else(|| wrong("`url` must be an http:// or https:// address"))?;
                let headers = self.headers.iter().map(|(name, value)| header(name, value));
                Ok(Endpoint::Http {
                    url,
                    headers: headers.collect::<Result<_>>()?,
                    is_sse: self.sse,
                })
            }
            _ => Err(wrong("give either `command` with `args` and `env`, or `url` with `headers`")),
        }
    }
}

impl Scalar {
    fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Flag(flag) => flag.to_string(),
        }
    }
}

fn header(name: &str, value: &Scalar) -> Result<(HeaderName, HeaderValue)> {
    let parsed = name.parse().ok().zip(value.text().trim().parse::<HeaderValue>().ok());
    let (name, mut value) = parsed.ok_or_else(|| {
        Code::Config
            .error(format!("the header {name:?} has a character that HTTP forbids; remove it"))
    })?;
    value.set_sensitive(true);
    Ok((name, value))
}
