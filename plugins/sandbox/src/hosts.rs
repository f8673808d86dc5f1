//! `allow_hosts`: which hosts may be reached, and how programs are told the way.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use dashr_sdk::prelude::*;
use parking_lot::Mutex;

use crate::descriptors;

/// In the sandbox's own network, where no other program has this port.
pub const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 31_280);
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// The later ones outrank the user's own settings for those programs.
const PROXY_VARIABLES: [&str; 10] = [
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "CARGO_HTTP_PROXY",
    "PIP_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
];
const MAX_REFUSED: usize = 5;

pub struct Hosts {
    entries: Vec<Entry>,
    /// What has been refused since the model was last told.
    refused: Mutex<BTreeSet<String>>,
}

struct Entry {
    /// In lower case. With a leading dot it stands for the subdomains.
    name: String,
    port: Option<u16>,
}

impl Hosts {
    pub fn new(listed: &[String]) -> Result<Self> {
        let entries = listed.iter().map(|text| Entry::parse(text)).collect::<Result<_>>()?;
        let hosts = Self { entries, refused: Mutex::default() };
        if hosts.listeners().len() > descriptors::MAX {
            return Err(Code::Config.error(
                "`sandbox.allow_hosts` has too many loopback ports; list the address with no port",
            ));
        }
        Ok(hosts)
    }

    /// Says whether a host may be reached, and remembers one that may not.
    pub fn admit(&self, host: &str, port: u16) -> bool {
        let host = plain(host);
        let is_listed = self.entries.iter().any(|Entry { name, port: only }| {
            let is_below = name.starts_with('.') && host.ends_with(name);
            (*name == host || is_below) && only.is_none_or(|only| only == port)
        });
        let mut refused = self.refused.lock();
        if !is_listed && refused.len() < MAX_REFUSED {
            refused.insert(host);
        }
        is_listed
    }

    pub fn take_refused(&self) -> Vec<String> {
        std::mem::take(&mut *self.refused.lock()).into_iter().collect()
    }

    /// The proxy, and each loopback port that is listed. Those lead straight to the real ones, so
    /// that a client that knows no proxy, such as a database's, works too.
    pub fn listeners(&self) -> Vec<SocketAddr> {
        let forwarded = self.entries.iter().filter_map(|Entry { name, port }| {
            let address = if name == "localhost" { Some(PROXY.ip()) } else { name.parse().ok() };
            Some(SocketAddr::new(address.filter(IpAddr::is_loopback)?, (*port)?))
        });
        forwarded.chain([PROXY]).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// A loopback address that is not listed means the sandbox's own servers.
    pub fn variables(&self) -> Vec<(String, String)> {
        let is_listed = |own| self.entries.iter().any(|it| it.name == own && it.port.is_none());
        let direct: Vec<_> = LOOPBACK.into_iter().filter(|own| !is_listed(*own)).collect();
        let proxies = PROXY_VARIABLES.map(|name| (name, format!("http://{PROXY}")));
        let direct =
            ["no_proxy", "NO_PROXY", "npm_config_noproxy"].map(|it| (it, direct.join(",")));
        let all = proxies.into_iter().chain(direct).chain([("NODE_USE_ENV_PROXY", "1".into())]);
        all.map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

impl Entry {
    fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            Code::Config.error(format!(
                "`{text}` in `sandbox.allow_hosts` is no host; write it like pypi.org, \
                 *.example.com or 127.0.0.1:5432"
            ))
        };
        let text = text.trim();
        let is_address = |name: &str| plain(name).parse::<IpAddr>().is_ok();
        let (name, port) = match text.rsplit_once(':').filter(|_| !is_address(text)) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| wrong())?)),
            None => (text, None),
        };
        let name = plain(name.strip_prefix('*').filter(|it| it.starts_with('.')).unwrap_or(name));
        let is_name = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
        match !name.is_empty() && (is_name || is_address(&name)) {
            true => Ok(Self { name, port }),
            false => Err(wrong()),
        }
    }
}

/// One spelling for a host.
pub fn plain(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase()
}
