//! Secrets: where each comes from, and what it is kept out of.

use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Effect};
use dashr_wire::{Callback, Handle, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sessions::Entry;

const SECRET_WORDS: [&str; 10] = [
    "auth",
    "authorization",
    "cookie",
    "key",
    "passwd",
    "password",
    "secret",
    "sig",
    "signature",
    "token",
];

/// The owner of every secret. What is declared here is kept from cells, commands and the log.
#[service("credentials")]
pub trait Credentials {
    /// Adds an account, which the person can then log in to, until `ctx` is disposed.
    async fn declare(&self, ctx: &Context, account: Account) -> Result<Effect>;

    /// Treats values of a config as secrets until `ctx` is disposed. Of a URL that is what
    /// [`split_url`] takes out, and of any other text its last word.
    async fn conceal(&self, ctx: &Context, values: Vec<String>) -> Result<Effect>;

    /// Every account, in order. No command runs, and nothing is sent.
    async fn accounts(&self) -> Result<Vec<Standing>>;

    /// An account's key: from its command, else from a variable, else as it was stored.
    async fn key(&self, account: &str) -> Result<Option<Key>>;

    /// Another key in place of one that a server refused, if there is a way to get one.
    async fn renew(&self, account: &str, refused: Key) -> Result<Option<Key>>;

    /// Stores a key as the person typed it, and says for them where it is.
    async fn store(&self, account: &str, key: &str) -> Result<String>;

    /// Signs in through a browser, stores the result, and says where it is.
    async fn sign_in(&self, account: &str, browser: Browser) -> Result<String>;

    /// Removes what is stored for an account, and says whether there was anything.
    async fn remove(&self, account: &str) -> Result<bool>;

    /// The variables to keep from a process: those of the accounts, these, and any other that
    /// holds a copy of a secret.
    async fn hidden_variables(&self, also: Vec<String>) -> Result<Vec<String>>;

    /// The entry as it may be logged.
    async fn mask(&self, entry: Entry) -> Result<Entry>;
}

/// A way to get a key through a browser.
#[service("sign-in")]
pub trait SignIn {
    /// Waits for the person to agree. `earlier` is the state of the grant that is stored now.
    async fn begin(&self, browser: Browser, earlier: Option<Value>) -> Result<Grant>;

    /// Exchanges a grant that is running out. No other process does so at the same time.
    async fn refresh(&self, grant: Grant) -> Result<Grant>;
}

/// Something that takes a key.
#[data]
pub struct Account {
    /// The name in `dashr login NAME`.
    pub name: String,
    /// Its name for people.
    #[optional]
    pub title: String,
    /// The environment variables that may hold its key. The first that is set wins.
    #[optional]
    pub variables: Vec<String>,
    /// A shell line that prints its key.
    pub command: Option<String>,
    /// How to sign in to it through a browser.
    pub sign_in: Option<Handle<dyn SignIn>>,
    /// Whether it is a provider of models that needs nothing but a key.
    #[optional]
    pub gives_model: bool,
}

/// An account, and whether the person is logged in to it.
#[data]
pub struct Standing {
    /// The account.
    pub account: Account,
    /// Where its key would come from now.
    pub source: Option<Source>,
}

/// Where a key comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Source {
    /// The account's command.
    Command,
    /// The environment variable of this name.
    Variable(String),
    /// `dashr login`.
    Stored,
    /// A [`Grant`] that has to be refreshed.
    SignIn,
    /// A source that this version does not know.
    #[serde(untagged)]
    Other(Value),
}

/// A key that is ready to be sent.
#[data]
#[derive(PartialEq)]
pub struct Key {
    /// The secret.
    pub value: String,
    /// Where it came from.
    pub source: Source,
}

/// The person's side of a sign-in.
#[data]
pub struct Browser {
    /// Has them visit an address.
    pub open: Callback<String, ()>,
    /// Waits for them to paste a code, or the address at which their browser ended. It is dropped
    /// if the browser reaches this machine first.
    pub pasted: Callback<(), String>,
    /// Whether their browser runs on another machine, as it does over SSH.
    #[optional]
    pub is_elsewhere: bool,
}

/// What a sign-in gives.
#[data]
pub struct Grant {
    /// The key.
    pub key: String,
    /// When it runs out, in seconds since 1970. Without this, it is stored as a plain key.
    pub expires: Option<u64>,
    /// What [`SignIn::refresh`] needs. Every text in it is treated as a secret.
    pub state: Option<Value>,
}

/// Whether a config key, a header, a variable or a field of a query is named like a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let mut words = name.split(|it: char| !it.is_alphanumeric());
    words.any(|word| SECRET_WORDS.iter().any(|secret| word.ends_with(secret)))
}

/// A URL without its login and its secret fields, and those secrets. Any other text stays whole.
pub fn split_url(url: &str) -> (String, Vec<&str>) {
    let is_one_word = |_: &(&str, &str)| !url.trim().contains(char::is_whitespace);
    let Some((scheme, rest)) = url.split_once("://").filter(is_one_word) else {
        return (url.to_owned(), Vec::new());
    };
    let (mut place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut secrets = Vec::new();
    if let Some((login, _)) = place.split('/').next().and_then(|it| it.rsplit_once('@')) {
        // On the web a name with no password is a token. Elsewhere it is such as `git@`.
        let token = scheme.to_lowercase().contains("http").then_some(login);
        if let Some(secret) = login.split_once(':').map(|it| it.1).or(token) {
            secrets.push(secret);
            place = &place[login.len() + 1..];
        }
    }
    let mut fields = Vec::new();
    for field in query.split_terminator('&') {
        match field.split_once('=').filter(|(name, _)| is_secret_name(name)) {
            Some((_, secret)) => secrets.push(secret),
            None => fields.push(field),
        }
    }
    let mark = if fields.is_empty() { "" } else { "?" };
    (format!("{scheme}://{place}{mark}{}", fields.join("&")), secrets)
}
