//! Signing in through a browser, by OAuth with PKCE, where a provider offers that to open-source
//! tools. No client id of another product is used.

mod id_token;
mod openai;
mod openrouter;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use dashr_sdk::credentials::SignIn;
use dashr_sdk::prelude::*;
use dashr_sign_in::{self as callback, failed};
use reqwest::Url;
use ring::digest::{SHA256, digest};

use crate::config::Settings;
use crate::http::{self, Http};
use crate::vendors::Vendor;

const PATIENCE: Duration = Duration::from_secs(30);

/// Where a provider signs people in.
struct Site {
    url: String,
    http: Arc<Http>,
}

/// The secrets of one visit.
struct Visit {
    verifier: String,
    state: String,
}

pub fn of(
    vendor: &Vendor,
    settings: &Settings,
    home: &Utf8Path,
    http: &Arc<Http>,
) -> Option<Handle<dyn SignIn>> {
    let site = |own: &str| Site {
        url: settings.sign_in_url.as_deref().unwrap_or(own).into(),
        http: http.clone(),
    };
    let sign_in: Arc<dyn SignIn> = match vendor.name {
        "openai" => {
            Arc::new(openai::ChatGpt { site: site("https://auth.openai.com"), home: home.into() })
        }
        "openrouter" => Arc::new(openrouter::OpenRouter(site("https://openrouter.ai"))),
        _ => return None,
    };
    Some(Handle::new(sign_in))
}

impl Site {
    fn at(&self, route: &str) -> Result<Url> {
        let url = http::parse_url(&self.url).map(|url| http::join(&url, &[route]));
        url.ok_or_else(|| Code::Config.error("`sign_in_url` is no http:// or https:// address"))
    }
}

impl Visit {
    fn new() -> Self {
        Self { verifier: unguessable(), state: unguessable() }
    }

    /// The page to open, with the fields that every provider takes and these.
    fn page(&self, mut url: Url, fields: &[(&str, &str)]) -> String {
        let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, self.verifier.as_bytes()));
        url.query_pairs_mut()
            .extend_pairs(fields)
            .append_pair("code_challenge", &challenge)
            .append_pair("code_challenge_method", "S256")
            .append_pair("state", &self.state);
        url.into()
    }
}

fn unguessable() -> String {
    [uuid::Uuid::new_v4(), uuid::Uuid::new_v4()].map(|half| half.simple().to_string()).concat()
}

/// A field that the site's answer must have.
fn required(answer: &Value, field: &str) -> Result<String> {
    let value = answer[field].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
    value.ok_or_else(|| failed(&format!("the site's answer has no `{field}`")))
}
