//! What a person has trusted in a project. It is kept in `$DASHR_HOME/trust`, where no confined
//! process can write.

use std::collections::{BTreeMap, BTreeSet};

use dashr_sdk::host::{Host, Trust};
use dashr_sdk::prelude::*;
use sha2::{Digest, Sha256};

use crate::files::{lock, read_json, write_json};
use crate::{Places, scripts};

const VERSION: u32 = 1;
/// What the person can do about what is not trusted.
pub const REMEDY: &str = "`dashr trust` shows it, and lets it run";

/// One thing of a project that starts a program or widens the rules.
#[derive(Clone)]
pub struct Item {
    pub kind: Kind,
    pub file: Utf8PathBuf,
    /// All of it that matters. This is what the person is shown, and what they trust.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    Preset,
    Hook,
    Server,
    Command,
    Rule,
}

/// The file of one project.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    version: u32,
    /// For a person who reads the file.
    project: Utf8PathBuf,
    #[serde(flatten)]
    pub trust: Trust,
    /// What they were asked about and did not want.
    declined: BTreeSet<String>,
    /// The rules to which they have answered "always".
    pub granted: BTreeSet<String>,
}

impl Item {
    pub fn new(kind: Kind, file: &Utf8Path, text: String) -> Self {
        Self { kind, file: file.to_owned(), text }
    }

    pub fn scripts(&self, places: &Places) -> BTreeMap<Utf8PathBuf, String> {
        match self.kind {
            Kind::Rule => BTreeMap::new(),
            _ => scripts::named(&self.text, places, self.file.parent()),
        }
    }

    /// Whether it is trusted, with its scripts as they are now.
    pub fn is_in(&self, trust: &Trust, places: &Places) -> bool {
        trust.digests.contains(&self.digest())
            && self.scripts(places).iter().all(|(path, now)| trust.scripts.get(path) == Some(now))
    }

    pub fn add_to(&self, trust: &mut Trust, places: &Places) {
        trust.digests.insert(self.digest());
        trust.scripts.extend(self.scripts(places));
    }

    fn digest(&self) -> String {
        digest(&json!([self.kind, self.file, self.text]))
    }

    fn digest_with_scripts(&self, places: &Places) -> String {
        digest(&json!([self.digest(), self.scripts(places)]))
    }
}

impl Stored {
    /// A file that cannot be read trusts nothing.
    pub fn read(places: &Places) -> Self {
        let content = read_json(&file(places)).ok().flatten();
        let stored = content.and_then(|it| serde_json::from_value::<Self>(it).ok());
        stored.filter(|stored| stored.version == VERSION).unwrap_or_default()
    }

    pub fn change(places: &Places, change: impl FnOnce(&mut Self)) -> Result<()> {
        let _lock = lock(&places.home.join("trust"))?;
        let mut stored = Self::read(places);
        change(&mut stored);
        (stored.version, stored.project) = (VERSION, places.top().to_owned());
        write_json(&file(places), &stored)
    }

    pub fn decline(&mut self, item: &Item, places: &Places) {
        self.declined.insert(item.digest_with_scripts(places));
    }

    pub fn has_declined(&self, item: &Item, places: &Places) -> bool {
        self.declined.contains(&item.digest_with_scripts(places))
    }
}

/// What the launcher says is trusted now. One that does not know of trust gives none.
pub async fn now(ctx: &Context) -> Result<Trust> {
    let Some(host) = ctx.optional::<dyn Host>().await? else { return Ok(Trust::new()) };
    host.trust().await.or_else(|error| match error.code {
        Code::Unavailable => Ok(Trust::new()),
        _ => Err(error),
    })
}

/// Fails if a line is not to be run now: its item is not trusted, or it names a script that has
/// changed since that was trusted.
pub async fn check(ctx: &Context, places: &Places, line: &str, item: Option<&Item>) -> Result<()> {
    let trust = now(ctx).await?;
    if !trust.scripts.is_empty() {
        let named = scripts::named(line, places, None);
        let has_changed =
            |(path, now): &(_, _)| trust.scripts.get(path).is_some_and(|it| it != now);
        if let Some((path, _)) = named.into_iter().find(has_changed) {
            let path = places.shown(&path);
            return Err(
                Code::Denied.error(format!("{path} has changed since it was trusted; {REMEDY}"))
            );
        }
    }
    match item.filter(|item| !item.is_in(&trust, places)) {
        Some(item) => Err(Code::Denied
            .error(format!("{} is not trusted as it is now; {REMEDY}", places.shown(&item.file)))),
        None => Ok(()),
    }
}

fn file(places: &Places) -> Utf8PathBuf {
    places.home.join("trust").join(format!("{}.json", &digest(&json!(places.top()))[..32]))
}

fn digest(value: &Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}
