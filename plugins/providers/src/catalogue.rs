//! The facts and prices of hosted models: a bundled edition, and the person's own copy.
//!
//! An edition is JSON lines: a header, and then one entry a line, sorted. Each line begins with the
//! model's plain name, so a start finds its few lines as text and parses no others.

mod litellm;
mod names;

use std::io::Write;
use std::sync::OnceLock;

use dashr_sdk::credentials::split_url;
use dashr_sdk::llm::{Catalogue, Price};
use dashr_sdk::prelude::*;
use dashr_sdk::text;
use dashr_sdk::user::Notice;
use jiff::Timestamp;

pub use self::litellm::per_million;
pub use self::names::plain_name;
use crate::http;

pub const BUNDLED: &str = include_str!("../catalogue.jsonl");
const FILE: &str = "catalogue.jsonl";
const VERSION: u32 = 1;
/// About ten times the size of the source.
const MAX_SOURCE_BYTES: usize = 64 << 20;

pub struct Editions {
    ctx: Context,
    path: Utf8PathBuf,
    /// Empty if there is none, or if a newer edition has been bundled since.
    copy: OnceLock<String>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    /// The day, as `2026-12-29`.
    made: String,
    source: String,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    plain: String,
    pub provider: String,
    pub name: String,
    pub window: u64,
    pub output: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub vision: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub efforts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Price>,
    /// The day from which its provider no longer offers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    retires: Option<String>,
}

impl Editions {
    pub fn new(ctx: Context, home: &Utf8Path) -> Self {
        Self { ctx, path: home.join(FILE), copy: OnceLock::new() }
    }

    /// A model's entries at every provider, whichever way its name is spelled.
    pub async fn entries(&self, model: &str) -> Vec<Entry> {
        let mut entries = entries_in(self.copy().await, model);
        entries.extend(entries_in(BUNDLED, model));
        entries
    }

    /// The names of the models that a provider offers today.
    pub async fn offered_by(&self, provider: &str) -> Vec<String> {
        let field = format!(r#""provider":{}"#, json!(provider));
        let of_provider = |edition: &str| -> Vec<Entry> {
            let lines = edition.lines().filter(|line| line.contains(&field));
            lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
        };
        let mut entries = of_provider(self.copy().await);
        if entries.is_empty() {
            entries = of_provider(BUNDLED);
        }
        let today = today();
        entries.retain(|entry| entry.retires.as_ref().is_none_or(|day| *day > today));
        entries.into_iter().map(|entry| entry.name).collect()
    }

    async fn copy(&self) -> &str {
        let mut is_damaged = false;
        let copy = self.copy.get_or_init(|| {
            let Ok(bytes) = std::fs::read(&self.path) else { return String::new() };
            let copy = text::decode(&bytes).unwrap_or_default();
            is_damaged = made(&copy).is_none();
            if made(&copy) >= made(BUNDLED) { copy } else { String::new() }
        });
        if is_damaged {
            let text = format!(
                "{} is damaged, or from a newer dashr, so the bundled catalogue is used; run `dashr models update`",
                self.path
            );
            self.ctx.emit(Notice::warning(text)).await;
        }
        copy
    }

    fn write(&self, entries: &[Entry]) -> std::io::Result<()> {
        let folder = self.path.with_file_name("");
        std::fs::create_dir_all(&folder)?;
        // A clock that is behind must not make the copy look older than what it was to replace.
        let made = made(BUNDLED).unwrap_or_default().max(today());
        let header = Header { version: VERSION, made, source: litellm::CREDIT.into() };
        let mut text = serde_json::to_string(&header)? + "\n";
        for entry in entries {
            text += &(serde_json::to_string(entry)? + "\n");
        }
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.persist(&self.path).map(drop).map_err(|error| error.error)
    }
}

#[async_trait]
impl Catalogue for Editions {
    async fn update(&self, from: Option<String>) -> Result<String> {
        let from = from.as_deref().unwrap_or(litellm::URL);
        let unchanged = |error: Error| {
            error.context(format!(
                "the catalogue is unchanged, as {} is of no use",
                split_url(from).0
            ))
        };
        let read = async { litellm::entries(&text::decode(&read_source(from).await?)?) };
        let (entries, path) = (read.await.map_err(unchanged)?, &self.path);
        self.write(&entries).map_err(|error| Error::from(error).context(path))?;
        Ok(format!("Wrote the facts of {} models to {path}.", entries.len()))
    }
}

/// The undated entry of each provider comes before its dated ones.
pub fn entries_in(edition: &str, model: &str) -> Vec<Entry> {
    let start = format!(r#"{{"plain":{},"#, json!(plain_name(model)));
    let lines = edition.find(&start).into_iter().flat_map(|at| edition[at..].lines());
    let lines = lines.take_while(|line| line.starts_with(&start));
    lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn made(edition: &str) -> Option<String> {
    let header: Header = serde_json::from_str(edition.lines().next()?).ok()?;
    (header.version == VERSION).then_some(header.made)
}

fn today() -> String {
    Timestamp::now().strftime("%F").to_string()
}

async fn read_source(from: &str) -> Result<Vec<u8>> {
    use tokio::io::AsyncReadExt;
    let mut bytes = Vec::new();
    match http::parse_url(from) {
        Some(url) => bytes = http::download(url, MAX_SOURCE_BYTES).await?,
        None => {
            let mut file = tokio::fs::File::open(from).await?.take(MAX_SOURCE_BYTES as u64 + 1);
            file.read_to_end(&mut bytes).await?;
        }
    }
    match bytes.len() > MAX_SOURCE_BYTES {
        true => Err(Code::TooLarge.error("it is over 64 MiB")),
        false => Ok(bytes),
    }
}
