//! All that a project and its user have set up: what needs trust, and what cannot be used.

use std::collections::BTreeMap;

use dashr_sdk::host::Trust;
use dashr_sdk::prelude::*;
use dashr_sdk::text::{headline, inert};

use crate::commands::{self, PARENTS, SKILL_PARENTS};
use crate::files::read;
use crate::servers::Server;
use crate::trust::{Item, Kind};
use crate::{Places, Settings, front_matter};

const MAX_EXTENDED: usize = 8;

pub struct Survey {
    pub places: Places,
    pub items: Vec<Item>,
    /// What is not used of the project's files, and any file that is damaged. Each is a sentence.
    pub unused: Vec<String>,
    /// What is not used of the user's own, which would be the same at every start.
    pub unused_of_user: Vec<String>,
    /// The plugins that what was found needs, each with a file that needs it.
    pub needs: BTreeMap<&'static str, Utf8PathBuf>,
}

impl Survey {
    pub fn of(places: Places) -> Self {
        let (items, unused, unused_of_user, needs) = Default::default();
        let mut survey = Self { places, items, unused, unused_of_user, needs };
        let settings = survey.sound(Settings::all(&survey.places));
        survey.note_settings(&settings);
        for server in survey.sound(Server::all(&survey.places, &settings)) {
            survey.items.extend(server.item(&survey.places));
            survey.needs.insert("mcp-servers", server.file);
        }
        survey.note_commands();
        let preset = Self::preset(&survey.places).transpose();
        let preset = survey.sound(preset.into_iter().collect());
        survey.items.extend(preset);
        survey.items.sort_by_key(|item| item.kind);
        survey
    }

    /// The nearest `.dashr/preset.yml`, with the files that it extends.
    pub fn preset(places: &Places) -> Result<Option<Item>> {
        let mut files = places.project.iter().rev().map(|it| it.join(".dashr/preset.yml"));
        let Some(first) = files.find(|file| file.exists()) else { return Ok(None) };
        let (mut texts, mut next) = (Vec::new(), Some(first.clone()));
        while let Some(file) = next.take() {
            let text = read(&file)?.unwrap_or_default();
            let parent = serde_saphyr::from_str::<Value>(&text).ok();
            let parent = parent.and_then(|it| Some(it["extends"].as_str()?.to_owned()));
            // As the preset's reader does, a link finds the files beside its original.
            let original = file.canonicalize_utf8().unwrap_or(file);
            next =
                parent.filter(|it| it.contains(['/', '.'])).map(|it| original.with_file_name(it));
            texts.push(text.trim().to_owned());
            if texts.len() > MAX_EXTENDED {
                return Err(
                    Code::Config.error(format!("{first} is not used, as it extends too many"))
                );
            }
        }
        Ok(Some(Item::new(Kind::Preset, &first, texts.join("\n# It extends:\n"))))
    }

    pub fn untrusted(&self, trust: &Trust) -> Vec<&Item> {
        self.items.iter().filter(|item| !item.is_in(trust, &self.places)).collect()
    }

    /// These items in full, for a person to decide on.
    pub fn describe(&self, items: &[&Item]) -> String {
        let mut lines = Vec::new();
        for group in items.chunk_by(|a, b| (a.kind, &a.file) == (b.kind, &b.file)) {
            lines.push(format!("{}:", self.title(group[0])));
            for item in group {
                lines.extend(item.text.lines().map(|line| format!("  {line}")));
                let scripts = item.scripts(&self.places).into_keys();
                lines.extend(
                    scripts.map(|it| format!("    with the script {}", self.places.shown(&it))),
                );
            }
        }
        inert(&lines.join("\n"))
    }

    /// These items on one line.
    pub fn name(&self, items: &[&Item]) -> String {
        let title = |item: &&Item| match item.kind {
            Kind::Command => "the shell lines and rules of commands".to_owned(),
            _ => self.title(item),
        };
        let mut titles: Vec<_> = items.iter().map(title).collect();
        titles.dedup();
        inert(&titles.join(", "))
    }

    fn title(&self, item: &Item) -> String {
        let what = match item.kind {
            Kind::Preset => "the preset",
            Kind::Hook => "hooks in",
            Kind::Server => "MCP servers in",
            Kind::Command => "shell lines and rules in",
            Kind::Rule => "allow rules in",
        };
        format!("{what} {}", self.places.shown(&item.file))
    }

    fn sound<T>(&mut self, found: Vec<Result<T>>) -> Vec<T> {
        let keep = |it: Result<T>| it.map_err(|error| self.unused.push(error.message)).ok();
        found.into_iter().filter_map(keep).collect()
    }

    fn note_settings(&mut self, all: &[Settings]) {
        for (file, hook) in Settings::hooks_of(all) {
            self.items.extend(file.running(hook));
            self.needs.insert("hooks", file.path.clone());
        }
        for file in all {
            self.items.extend(file.allow.iter().filter_map(|rule| file.allowing(rule)));
            if !(file.ask.is_empty() && file.deny.is_empty()) {
                self.needs.insert("permissions", file.path.clone());
            }
            if !file.unused.is_empty() {
                let (path, parts) = (self.places.shown(&file.path), file.unused.join(", "));
                let text = format!("DASHR does not use this of {path}: {}", headline(&parts, 400));
                if file.project.is_some() { &mut self.unused } else { &mut self.unused_of_user }
                    .push(text);
            }
        }
    }

    fn note_commands(&mut self) {
        let files = |parents: &[&str], name| {
            let folders = self.places.folders(parents, name).into_iter();
            let folders = folders.filter(|folder| self.places.is_projects(folder));
            folders.flat_map(|folder| commands::markdown_files(&folder)).collect::<Vec<_>>()
        };
        let (mut skills, commands) = (files(&SKILL_PARENTS, "skills"), files(&PARENTS, "commands"));
        skills.retain(|it| it.file_name().is_some_and(|it| it.eq_ignore_ascii_case("skill.md")));
        // Whoever uses a file names its faults.
        for path in commands.into_iter().chain(skills) {
            let text = read(&path).ok().flatten().unwrap_or_default();
            if let Ok((yaml, body)) = front_matter::split_if_any(&text) {
                self.items.extend(commands::item(&path, body, &commands::allowed_tools(&yaml)));
            }
        }
    }
}
