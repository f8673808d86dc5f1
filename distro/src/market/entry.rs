//! From a market's entry to something that can be fetched.

use dashr_preset::suggest;
use dashr_sdk::text::inert;
use dashr_sdk::{Code, Result};
use serde_json::Value;

use super::Market;
use crate::git::Repository;
use crate::source::{Listing, Source};
use crate::{Wanted, curated, files};

/// The keys of an entry that say nothing of what runs.
const FOR_PEOPLE: [&str; 9] = [
    "author",
    "category",
    "checked",
    "homepage",
    "keywords",
    "license",
    "repository",
    "source",
    "tags",
];

impl Market {
    pub(crate) fn wanted(&self, name: &str) -> Result<Wanted> {
        let entries =
            || self.index.plugins.iter().filter_map(|it| Some((it.get("name")?.as_str()?, it)));
        let Some((_, entry)) = entries().find(|(it, _)| *it == name) else {
            let nearest = dashr_sdk::text::nearest(name, entries().map(|(it, _)| it));
            let hint =
                nearest.map_or("`dashr plugin search` finds one".into(), |it| suggest(name, [it]));
            let problem = format!("the market `{}` has no plugin `{name}`; {hint}", self.name);
            return Err(Code::Config.error(inert(&problem)));
        };
        let source = self.source_of(entry.get("source").unwrap_or(&Value::Null));
        let source = source.map_err(|it| it.context(format!("{name}@{}", self.name)))?;
        let mut entry = entry.clone();
        entry.retain(|key, _| !FOR_PEOPLE.contains(&key.as_str()));
        Ok(Wanted {
            listing: Some(Listing { market: self.name.clone(), entry }),
            locked: if self.root.is_none() { curated::locked()?.remove(name) } else { None },
            ..Wanted::of(source)
        })
    }

    fn source_of(&self, source: &Value) -> Result<Source> {
        let text = |key: &str| source[key].as_str().unwrap_or_default();
        let revision = source["sha"].as_str().or(source["ref"].as_str());
        let repository = match (source.as_str(), text("source")) {
            (Some(path), _) => return self.own(path),
            (_, "github") => Repository::on_github(text("repo"), revision),
            (_, "url" | "git-subdir") => Repository::new(text("url"), revision)
                .or_else(|| Repository::on_github(text("url"), revision)),
            (_, other) => {
                return Err(Code::Config.error(inert(&format!(
                    "its source is of the kind `{other}`, and DASHR fetches only folders and git \
                     repositories; get it yourself, and add its folder"
                ))));
            }
        };
        let repository =
            repository.ok_or_else(|| Code::Config.error("its source is no git URL"))?;
        Ok(Source::git(repository, text("path")))
    }

    /// A plugin in the market's own folder.
    fn own(&self, path: &str) -> Result<Source> {
        let Some(root) = &self.root else { return Source::parse(path) };
        let path = match self.index.metadata["pluginRoot"].as_str() {
            Some(parent) if !path.starts_with('.') => format!("{parent}/{path}"),
            _ => path.to_owned(),
        };
        let place = files::within(root, &path)?;
        let Some(commit) = &self.record.revision else { return Ok(Source::Folder(place)) };
        let folder = place.strip_prefix(root.canonicalize_utf8()?).unwrap_or(&place);
        Ok(Source::Git {
            repository: Repository {
                url: self.record.source.clone(),
                revision: Some(commit.clone()),
            },
            folder: (folder != "").then(|| folder.to_string()),
            clone: Some(root.clone()),
        })
    }
}
