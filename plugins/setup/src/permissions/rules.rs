//! All the rules that are in force, and what they make of an action.

use dashr_conventions::trust::{self, Stored};
use dashr_conventions::{Places, Settings};
use dashr_sdk::prelude::*;

use super::Config;
use crate::rule::{Anchor, Deed, Rule, Subject};

#[derive(Default)]
pub struct Rules {
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
    /// What a command allows.
    pub for_turn: Vec<Rule>,
    /// What the person has allowed until ask mode changes.
    pub for_session: Vec<Rule>,
}

/// Each question comes with the rules that would make it needless.
pub enum Verdict {
    Allowed,
    /// These `ask` rules cover it.
    Asked(Vec<String>),
    /// Ask mode is on, and no rule allows it.
    Unruled(Vec<String>),
}

impl Rules {
    /// A wrong rule of the row is an error. One in a settings file is left out, with a warning.
    pub async fn load(ctx: &Context, places: &Places, config: &Config) -> Result<Self> {
        let mut rules = Self::default();
        let own = [&config.allow, &config.ask, &config.deny];
        if let Some(error) = rules.add(own, &top(places)).pop() {
            return Err(error);
        }
        let files = if config.settings { Settings::all(places) } else { Vec::new() };
        for file in files.into_iter().flatten() {
            let (trust, mut allow) = (trust::now(ctx).await?, file.allow.clone());
            allow.retain(|rule| file.allowing(rule).is_none_or(|it| it.is_in(&trust, places)));
            let root = file.project.clone().unwrap_or_else(|| file.path.with_file_name(""));
            for error in rules.add([&allow, &file.ask, &file.deny], &Anchor { places, root }) {
                let path = places.shown(&file.path);
                crate::warn(ctx, format!("{error}, so it is left out of {path}")).await;
            }
        }
        rules.grant(&Vec::from_iter(Stored::read(places).granted), places);
        Ok(rules)
    }

    fn add(&mut self, [allow, ask, deny]: [&Vec<String>; 3], anchor: &Anchor) -> Vec<Error> {
        let mut errors = Vec::new();
        let lists = [
            (&mut self.allow, allow, false),
            (&mut self.ask, ask, true),
            (&mut self.deny, deny, true),
        ];
        for (rules, texts, narrows) in lists {
            let parsed = texts.iter().map(|text| Rule::parse(text, anchor, narrows));
            rules.extend(parsed.filter_map(|rule| rule.map_err(|error| errors.push(error)).ok()));
        }
        errors
    }

    /// What the person has answered "always" to also ends an `ask` rule of the same text.
    pub fn grant(&mut self, texts: &[String], places: &Places) {
        self.ask.retain(|rule| !texts.contains(&rule.text));
        self.allow.extend(allowing(texts, places));
    }

    pub fn allow_for_turn(&mut self, texts: &[String], places: &Places) {
        self.for_turn.extend(allowing(texts, places));
    }

    pub fn allow_for_session(&mut self, texts: &[String], places: &Places) {
        self.for_session.extend(allowing(texts, places));
    }

    pub fn unreadable(&self) -> Vec<String> {
        self.deny.iter().flat_map(Rule::unreadable).collect()
    }

    pub fn narrow(&self) -> bool {
        !(self.ask.is_empty() && self.deny.is_empty())
    }

    pub fn concern_cells(&self) -> bool {
        self.ask.iter().chain(&self.deny).any(Rule::concerns_cells)
    }

    /// Each deed comes with whether it needs a rule that allows it.
    pub fn judge(&self, deeds: &[(Deed, bool)]) -> Result<Verdict> {
        let covers_any = |rule: &&Rule| deeds.iter().any(|(deed, _)| rule.covers(deed));
        if let Some(rule) = self.deny.iter().find(covers_any) {
            return Err(Code::Denied.error(format!(
                "the user's rule `{}` denies this; do not try to get around it",
                rule.text
            )));
        }
        let asked: Vec<_> = self.ask.iter().filter(covers_any).map(|it| it.text.clone()).collect();
        if !asked.is_empty() {
            return Ok(Verdict::Asked(asked));
        }
        let allowing = || self.allow.iter().chain(&self.for_turn).chain(&self.for_session);
        let unruled = deeds
            .iter()
            .filter(|(deed, needs_rule)| *needs_rule && !allowing().any(|it| it.covers(deed)));
        let mut wanted: Vec<_> = unruled.map(|(deed, _)| rule_for(deed)).collect();
        wanted.dedup();
        Ok(match wanted.is_empty() {
            true => Verdict::Allowed,
            false => {
                Verdict::Unruled(wanted.into_iter().collect::<Option<_>>().unwrap_or_default())
            }
        })
    }
}

fn top(places: &Places) -> Anchor<'_> {
    Anchor { places, root: places.top().to_owned() }
}

fn allowing(texts: &[String], places: &Places) -> Vec<Rule> {
    texts.iter().flat_map(|text| Rule::parse(text, &top(places), false)).collect()
}

/// The rule that would allow such a deed from now on, unless that is too much to offer.
fn rule_for(Deed { tool, subject }: &Deed) -> Option<String> {
    let is_word = |it: &str| it.starts_with(char::is_alphabetic) && !it.contains(['.', '/', '=']);
    match subject {
        Subject::Command { text, .. } if text.is_empty() || text.contains(['*', '\n']) => None,
        Subject::Command { text, .. } => Some(match text.split(' ').collect::<Vec<_>>()[..] {
            [program, subcommand, ..]
                if HAVE_SUBCOMMANDS.contains(&program) && is_word(subcommand) =>
            {
                format!("Bash({program} {subcommand}:*)")
            }
            _ => format!("Bash({text})"),
        }),
        Subject::File { .. } => Some(ALL_EDITS.into()),
        _ => Some(tool.clone()),
    }
}

/// It is only ever allowed for a session.
pub const ALL_EDITS: &str = "Edit";
/// With these the second word says what is done, and the rest only to what.
const HAVE_SUBCOMMANDS: [&str; 12] =
    ["bun", "cargo", "docker", "git", "go", "gradle", "make", "mvn", "npm", "pip", "pnpm", "yarn"];
