//! Where a request goes, in which API, and with which headers.

use dashr_sdk::credentials::{Key, split_url};
use dashr_sdk::prelude::*;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::Endpoint;
use crate::api::Api;
use crate::catalogue::plain_name;
use crate::http;
use crate::servers::Server;
use crate::vendors::Kind;

const AZURE_ENDPOINT: &str = "AZURE_OPENAI_ENDPOINT";
/// The paths that people paste along with a base URL.
const ROUTES: [&str; 3] = ["/chat/completions", "/responses", "/v1/messages"];

impl Endpoint {
    /// The base URL in force, without its secrets, which are concealed from now on.
    pub(super) async fn public_base(&self, chosen: Option<String>) -> Result<String> {
        let bundled = || match self.vendor.kind {
            _ if !self.is_bundled() => None,
            Kind::Azure => std::env::var(AZURE_ENDPOINT).ok().filter(|it| !it.trim().is_empty()),
            _ => self.vendor.base_url.map(str::to_owned),
        };
        let given = chosen.or(self.settings.base_url.clone()).or_else(bundled);
        let given = given.ok_or_else(|| self.wrong_base("has no base URL"))?;
        let (public, secrets) = split_url(&given);
        if !secrets.is_empty()
            && self.memory.lock().base_urls.insert(public.clone(), given.clone()).is_none()
        {
            self.shared.credentials.conceal(&self.shared.ctx, vec![given]).await?;
        }
        Ok(public)
    }

    /// The URL that a public one stands for.
    pub(super) fn base(&self, public: &str) -> Result<Url> {
        let given = self.memory.lock().base_urls.get(public).cloned();
        let mut url = http::parse_url(given.as_deref().unwrap_or(public)).ok_or_else(|| {
            self.wrong_base("has a base URL that is no http:// or https:// address")
        })?;
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(match ROUTES.iter().find_map(|route| path.strip_suffix(route)) {
            Some(base) => base,
            None if path.is_empty() && self.vendor.kind == Kind::Azure => "/openai/v1",
            None => &path,
        });
        Ok(url)
    }

    /// On Azure, OpenAI's models think and call tools at once only through the Responses API.
    pub(super) fn api(&self, base: &Url, model: &str) -> Api {
        let is_openai = || plain_name(self.settings.real_name(model)).starts_with("gpt-");
        match self.vendor.kind == Kind::Azure && !is_dated(base) && is_openai() {
            true => Api::Responses,
            false => self.vendor.api,
        }
    }

    pub(super) fn server(&self, base: &Url, key: Option<&Key>) -> Result<Server<'_>> {
        let headers = self.headers(base, key, &[])?;
        let base = match self.vendor.api {
            Api::Anthropic => http::join(base, &["v1"]),
            _ => base.clone(),
        };
        Ok(Server { http: &self.shared.http, base, headers })
    }

    pub(super) fn headers(
        &self,
        base: &Url,
        key: Option<&Key>,
        more: &[(&str, &str)],
    ) -> Result<HeaderMap> {
        let of_api = match key.map(|key| key.value.as_str()) {
            // An Entra token is a JWT, and goes as a bearer in either form.
            Some(key)
                if self.vendor.kind == Kind::Azure && is_dated(base) && !key.starts_with("eyJ") =>
            {
                vec![("api-key", key.to_owned())]
            }
            key => self.vendor.api.headers(key),
        };
        let all = (more.iter().copied())
            .chain(of_api.iter().map(|(name, value)| (*name, value.as_str())))
            .chain(self.settings.headers.iter().map(|(name, value)| (&**name, &**value)));
        let mut headers = HeaderMap::new();
        for (name, value) in all {
            let (Ok(parsed), Ok(value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            else {
                return Err(Code::Config.error(format!(
                    "the header `{name}` of {} holds a character that HTTP forbids, such as a \
                     line break; correct the key or the preset",
                    self.name
                )));
            };
            headers.insert(parsed, value);
        }
        Ok(headers)
    }

    fn wrong_base(&self, what: &str) -> Error {
        let remedy = match self.vendor.kind {
            Kind::Azure => format!(
                "set {AZURE_ENDPOINT}, or pass `--base-url https://RESOURCE.openai.azure.com`"
            ),
            _ => "pass one such as `--base-url http://127.0.0.1:8080/v1`".into(),
        };
        Code::Config.error(format!("{} {what}; {remedy}", self.name))
    }
}

/// Azure's older form, `…/deployments/NAME?api-version=DATE`.
fn is_dated(base: &Url) -> bool {
    base.path().contains("/deployments/")
}
