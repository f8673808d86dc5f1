//! Markets: folders and repositories whose `marketplace.json` lists plugins.

mod entry;

use std::fs::{self, File};

use camino::{Utf8Path, Utf8PathBuf};
use dashr_preset::suggest;
use dashr_sdk::search::{Terms, rank};
use dashr_sdk::text::{headline, inert};
use dashr_sdk::{Code, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::curated;
use crate::files::{self, FORMAT, failed};
use crate::git::Repository;
use crate::source::Source;
use crate::stage::is_row_name;

pub(crate) const INDEX: &str = ".claude-plugin/marketplace.json";
const BARE_INDEX: &str = "marketplace.json";
const RECORD: &str = "market.lock";
const CLONE: &str = "clone";

/// The markets of one `$DASHR_HOME`, and the curated index.
pub struct Markets {
    folder: Utf8PathBuf,
}

/// A market, as it was last fetched.
pub struct Market {
    /// What follows `@`.
    pub name: String,
    record: Record,
    /// Where its own plugins lie. The curated index has none.
    root: Option<Utf8PathBuf>,
    index: Index,
}

/// A plugin that a search has found.
#[derive(Serialize)]
pub struct Hit {
    /// Its name in its market.
    pub name: String,
    /// The market's name.
    pub market: String,
    /// On one line.
    pub description: String,
    /// If the market gives one.
    pub version: Option<String>,
    /// For a curated plugin: what was checked, and on which core.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// A git URL, or the path of a folder.
    source: String,
    /// The branch or tag that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    follows: Option<String>,
    /// The commit of the clone. A folder is read where it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    revision: Option<String>,
}

#[derive(Deserialize)]
struct Index {
    name: String,
    #[serde(default)]
    metadata: Value,
    plugins: Vec<Map<String, Value>>,
}

impl Markets {
    /// Those in this home folder. Nothing is read or made yet.
    pub fn new(home: &Utf8Path) -> Self {
        Self { folder: home.join("markets") }
    }

    /// The curated index's name, and then those of the added markets.
    pub fn names(&self) -> Vec<String> {
        let folders = self.folder.read_dir_utf8().into_iter().flatten().flatten();
        let added = folders.filter(|it| it.path().join(RECORD).exists());
        let mut names: Vec<_> = added.map(|it| it.file_name().to_owned()).collect();
        names.sort();
        names.insert(0, curated::MARKET.into());
        names
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names().iter().any(|it| it == name)
    }

    /// Reads one.
    pub fn get(&self, name: &str) -> Result<Market> {
        if name == curated::MARKET {
            let record = Record { source: "(built in)".into(), ..Record::default() };
            let index =
                Index { name: name.into(), metadata: Value::Null, plugins: curated::entries()? };
            return Ok(Market { name: name.into(), record, root: None, index });
        }
        let folder = self.folder_of(name)?;
        let record: Record = files::read_lock(&folder.join(RECORD))?;
        let root =
            record.revision.as_ref().map_or(record.source.clone().into(), |_| folder.join(CLONE));
        let index = read_index(&root).map_err(|it| it.context(format!("the market `{name}`")))?;
        Ok(Market { name: name.into(), record, root: Some(root), index })
    }

    /// Adds a folder, a git URL with an optional `#REVISION`, or `OWNER/NAME` on GitHub.
    pub async fn add(&self, text: &str) -> Result<Market> {
        let on_github = Repository::on_github(text, None).filter(|_| !Utf8Path::new(text).exists());
        let source = on_github.map_or_else(|| Source::parse(text), |it| Ok(Source::git(it, "")));
        let source = source.map_err(|_| no_market(text))?;
        let name = self.fetch(&source, None).await.map_err(|it| it.context(source.label()))?;
        self.get(&name)
    }

    /// Fetches a repository again. If that fails, the market stays as it was.
    pub async fn refresh(&self, name: &str) -> Result<()> {
        if name == curated::MARKET {
            return Ok(());
        }
        let record: Record = files::read_lock(&self.folder_of(name)?.join(RECORD))?;
        if let Some(repository) = Repository::new(&record.source, record.follows.as_deref()) {
            let fetched = self.fetch(&Source::git(repository, ""), Some(name)).await;
            fetched.map_err(|it| it.context(format!("the market `{name}`")))?;
        }
        Ok(())
    }

    /// Forgets one. What was added from it stays.
    pub fn remove(&self, name: &str) -> Result<()> {
        if name == curated::MARKET {
            return Err(Code::Config.error(format!("`{name}` is built in, and cannot be removed")));
        }
        let (folder, _guard) = (self.folder_of(name)?, self.lock()?);
        fs::remove_dir_all(&folder).map_err(failed("remove", &folder))
    }

    /// The plugins that the words find, best first. `warn` hears of a market that cannot be read.
    pub fn search(&self, query: &str, warn: impl Fn(dashr_sdk::Error)) -> Vec<Hit> {
        let markets = self.names().into_iter().filter_map(|it| self.get(&it).map_err(&warn).ok());
        let mut hits: Vec<_> = markets.flat_map(|market| market.hits()).collect();
        let ranked = rank(query, hits.iter().map(|(_, terms)| terms).enumerate());
        // A part of a word is no term, and a whole name comes first.
        let query = query.trim().to_lowercase();
        let has = |text: &str| text.to_lowercase().contains(&query);
        let order = |(index, (hit, _)): (usize, &(Hit, Terms))| {
            let place = ranked.iter().position(|it| *it == index);
            let is_found = place.is_some() || has(&hit.name) || has(&hit.description);
            let is_it = hit.name.eq_ignore_ascii_case(&query);
            is_found.then_some((!is_it, place.unwrap_or(usize::MAX)))
        };
        let orders: Vec<_> = hits.iter().enumerate().map(order).collect();
        let found = orders.into_iter().zip(hits.drain(..));
        let mut found: Vec<_> = found.filter_map(|(order, (hit, _))| Some((order?, hit))).collect();
        found.sort_by_key(|(order, _)| *order);
        found.into_iter().map(|(_, hit)| hit).collect()
    }

    /// Returns its name. `known` is the name that it already has here.
    async fn fetch(&self, source: &Source, known: Option<&str>) -> Result<String> {
        let scratch = files::scratch_in(&self.folder)?;
        let (new, old) = (scratch.path.join("new"), scratch.path.join("old"));
        let mut record = Record { version: FORMAT, source: source.label(), ..Record::default() };
        let root = match source {
            Source::Git { repository, folder: None, .. } => {
                record.revision = Some(repository.check_out(&new.join(CLONE)).await?);
                record.follows.clone_from(&repository.revision);
                new.join(CLONE)
            }
            Source::Folder(folder) => folder.clone(),
            Source::Library(file) if file.ends_with(BARE_INDEX) => {
                let root = file.ancestors().nth(if file.ends_with(INDEX) { 2 } else { 1 });
                record.source = root.unwrap_or(file).to_string();
                record.source.clone().into()
            }
            _ => return Err(no_market(&record.source)),
        };
        let index = read_index(&root)?;
        let name = known.unwrap_or(&index.name);
        if !name.starts_with(char::is_alphanumeric) || !is_row_name(&name.replace('.', "-")) {
            let name = inert(&headline(name, 80));
            return Err(Code::Config.error(format!("`{name}` cannot name a market")));
        }
        let (folder, _guard) = (self.folder.join(name), self.lock()?);
        let before = files::read_lock::<Record>(&folder.join(RECORD)).ok();
        if name == curated::MARKET || before.is_some_and(|it| it.source != record.source) {
            return Err(Code::Config.error(format!(
                "another market is named `{name}`; `dashr plugin market list` shows which"
            )));
        }
        files::write_lock(&new.join(RECORD), "Written by `dashr plugin market add`.", &record)?;
        drop(fs::rename(&folder, &old));
        let moved = fs::rename(&new, &folder).inspect_err(|_| drop(fs::rename(&old, &folder)));
        moved.map_err(failed("write", &folder)).map(|()| name.to_owned())
    }

    fn folder_of(&self, name: &str) -> Result<Utf8PathBuf> {
        if self.has(name) {
            return Ok(self.folder.join(name));
        }
        let hint = suggest(name, self.names().iter().map(String::as_str));
        Err(Code::Config.error(format!(
            "there is no market `{name}` (`dashr plugin market add` adds one); {hint}"
        )))
    }

    fn lock(&self) -> Result<File> {
        let locked = File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder));
        locked.map_err(failed("lock", &self.folder))
    }
}

impl Market {
    /// A git URL, or the path of a folder.
    pub fn source(&self) -> &str {
        &self.record.source
    }

    /// How many plugins it lists.
    pub fn count(&self) -> usize {
        self.index.plugins.len()
    }

    fn hits(&self) -> Vec<(Hit, Terms)> {
        let hit = |entry: &Map<String, Value>| {
            let text = |key: &str| Some(inert(&headline(entry.get(key)?.as_str()?, 1_000)));
            let (name, description) = (text("name")?, text("description").unwrap_or_default());
            let labels = ["category", "keywords", "tags"].iter().filter_map(|it| entry.get(*it));
            let labels: String = labels.map(|it| format!(" {it}")).collect();
            let terms = Terms::of(&format!("{name} {name} {description}{labels}"));
            let (version, checked) =
                (text("version"), text("checked").filter(|_| self.root.is_none()));
            Some((Hit { name, market: self.name.clone(), description, version, checked }, terms))
        };
        self.index.plugins.iter().filter_map(hit).collect()
    }
}

fn read_index(root: &Utf8Path) -> Result<Index> {
    let file = [INDEX, BARE_INDEX].into_iter().find(|it| root.join(it).is_file());
    let file = file.ok_or_else(|| Code::Config.error(format!("it has no {INDEX}")))?;
    files::read_json(&root.join(file), file)
}

fn no_market(text: &str) -> dashr_sdk::Error {
    Code::Config.error(format!("`{text}` is not a folder, a git URL, or OWNER/NAME on GitHub"))
}
