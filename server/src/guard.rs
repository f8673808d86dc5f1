//! Who gets in. The secrets live in this process's memory alone.
//!
//! A cookie goes to every port of its host, so also to a server that a cell has started there.
//! Hence the page has a random name, which no argument and no refusal gives away.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use dashr_sdk::prelude::{Arc, Code};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use crate::{api, page};

const CODE_LIFE: Duration = Duration::from_secs(120);
/// Inline styles are for a cell's HTML, whose frame inherits this policy.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-dns-prefetch-control", "off"),
];

pub struct Guard {
    /// The page's host, without the port.
    name: String,
    address: SocketAddr,
    token: String,
    /// As `NAME=VALUE`.
    cookie: String,
    /// The one-time code, and when it was made.
    code: Mutex<Option<(String, Instant)>>,
}

impl Guard {
    pub fn new(host: Option<&str>, address: SocketAddr) -> Self {
        let name = match host.filter(|_| !address.ip().is_unspecified()) {
            Some(host) if host.parse::<IpAddr>().is_ok_and(|it| it.is_ipv6()) => {
                format!("[{host}]")
            }
            Some(host) => host.to_lowercase(),
            None => format!("dashr-{}.localhost", &secret()[..12]),
        };
        let cookie = format!("dashr-{}={}", address.port(), secret());
        Self { name, address, token: secret(), cookie, code: Mutex::default() }
    }

    pub fn url(&self) -> String {
        format!("http://{}:{}/?token={}", self.name, self.address.port(), self.token)
    }

    pub fn invitation(&self) -> String {
        let is_random = self.name.ends_with(".localhost");
        self.with_new_code(if is_random { "localhost" } else { &self.name })
    }

    fn with_new_code(&self, name: &str) -> String {
        let code = secret();
        let url = format!("http://{name}:{}/?code={code}", self.address.port());
        *self.code.lock() = Some((code, Instant::now()));
        url
    }

    /// The response, unless the request may go on to its route.
    fn intercept(&self, request: &Request) -> Option<Response> {
        let (headers, is_page) = (request.headers(), request.uri().path() == "/");
        let refuse = |code: Code, text: &str| {
            let response = api::failure(code.error(text));
            Some(if is_page { page::refusal(response.status(), text) } else { response })
        };
        let host = text(headers, HOST.as_str()).unwrap_or_default().to_lowercase();
        let Some(name) = self.own_name(&host) else {
            return refuse(
                Code::Denied,
                "This is not the server's address. Open the one that `dashr web` printed.",
            );
        };
        let is_own = |origin: &HeaderValue| *origin == format!("http://{host}");
        let site = text(headers, "sec-fetch-site").filter(|_| !is_page);
        if !headers.get_all(ORIGIN).iter().all(is_own)
            || site.is_some_and(|it| !["same-origin", "none"].contains(&it))
        {
            return refuse(Code::Denied, "Another site may not use this server.");
        }
        if is_page && request.method() == Method::GET && self.is_invited(request.uri().query()) {
            return Some(self.welcome(name));
        }
        if self.has_bearer(headers) || self.takes_cookies(name) && self.has_cookie(headers) {
            return None;
        }
        let cause =
            "The token is missing or wrong. Open the whole address that `dashr web` printed.";
        let mut response = refuse(Code::Unauthorized, cause)?;
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        Some(response)
    }

    /// The name in a `Host`, if no other site can have made that name lead here.
    fn own_name<'a>(&self, host: &'a str) -> Option<&'a str> {
        let port = self.address.port();
        let name = host.strip_suffix(&format!(":{port}")).or((port == 80).then_some(host))?;
        let is_own = match ip_in(name) {
            Some(ip) => {
                ip.is_loopback() || ip == self.address.ip() || self.address.ip().is_unspecified()
            }
            None => name == self.name || name == "localhost",
        };
        is_own.then_some(name)
    }

    fn takes_cookies(&self, name: &str) -> bool {
        name == self.name || ip_in(name).is_some_and(|ip| !ip.is_loopback())
    }

    fn is_invited(&self, query: Option<&str>) -> bool {
        let query: HashMap<String, String> =
            serde_urlencoded::from_str(query.unwrap_or_default()).unwrap_or_default();
        let holds = |key: &str, secret: &str| query.get(key).is_some_and(|it| same(it, secret));
        let spent = self.code.lock().take_if(|(code, _)| holds("code", code));
        holds("token", &self.token) || spent.is_some_and(|(_, made)| made.elapsed() < CODE_LIFE)
    }

    /// Sets the cookie, and takes the secret out of the address bar.
    fn welcome(&self, name: &str) -> Response {
        if !self.takes_cookies(name) {
            return Redirect::to(&self.with_new_code(&self.name)).into_response();
        }
        let cookie = format!("{}; Path=/; HttpOnly; SameSite=Lax", self.cookie);
        ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response()
    }

    fn has_bearer(&self, headers: &HeaderMap) -> bool {
        let shown = text(headers, AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
        shown.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && same(token.trim(), &self.token)
        })
    }

    fn has_cookie(&self, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(';')).any(|it| same(it.trim(), &self.cookie))
    }
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.intercept(&request) {
        Some(response) => response,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn ip_in(name: &str) -> Option<IpAddr> {
    name.trim_matches(['[', ']']).parse().ok()
}

/// It takes as long wherever they differ.
fn same(shown: &str, secret: &str) -> bool {
    shown.as_bytes().ct_eq(secret.as_bytes()).into()
}

fn secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
