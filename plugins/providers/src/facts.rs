//! What is known of a model, from the weakest source to the strongest: a guess, its family, the
//! catalogue, its server, and the preset.

use dashr_sdk::llm::Price;

use crate::catalogue::{self, Entry};
use crate::vendors::{self, Kind, Vendor};

/// From the lowest.
pub const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
/// Some providers hold a request's whole limit against a balance or a rate.
const MOST_OUTPUT: u64 = 64_000;

#[derive(Clone)]
pub struct Facts {
    pub window: u64,
    /// What we ask for, which can be less than the model could write.
    pub output: u64,
    pub vision: bool,
    /// Empty if they are not known.
    pub efforts: Vec<String>,
    pub cost: Option<Price>,
}

/// Some of the facts, as one source gives them.
#[derive(Clone, Default)]
pub struct Told {
    pub window: Option<u64>,
    pub output: Option<u64>,
    pub vision: Option<bool>,
    pub cost: Option<Price>,
}

/// How a model is told to think.
#[derive(Clone, Copy, PartialEq)]
pub enum Thinking {
    ByEffort,
    /// By effort and always, and each thought is bound to all that came before it.
    Bound,
    ByBudget,
    Never,
}

/// If this window is too large, the overflow error corrects it.
pub static UNKNOWN: Facts = Facts::guess(128_000, 16_384, false);

/// By the start of a model's plain name, and the first match wins: how it thinks, which the
/// catalogue does not say, and the window of a member that the catalogue lacks. All can see.
const FAMILIES: &[(&str, Thinking, u64)] = &[
    ("claude-3", Thinking::ByBudget, 200_000),
    ("claude-haiku-4", Thinking::ByBudget, 200_000),
    ("claude-opus-4-1", Thinking::ByBudget, 200_000),
    ("claude-opus-4-5", Thinking::ByBudget, 200_000),
    ("claude-opus-4-", Thinking::ByEffort, 1_000_000),
    ("claude-opus-4", Thinking::ByBudget, 200_000),
    ("claude-sonnet-4-5", Thinking::ByBudget, 200_000),
    ("claude-sonnet-4-", Thinking::ByEffort, 1_000_000),
    ("claude-sonnet-4", Thinking::ByBudget, 200_000),
    // Thinking is bound from 5.5 on, and 5.0 has no minor number.
    ("claude-opus-5-", Thinking::Bound, 1_000_000),
    ("claude-opus-5", Thinking::ByEffort, 1_000_000),
    ("claude-sonnet-5-", Thinking::Bound, 1_000_000),
    ("claude-sonnet-5", Thinking::ByEffort, 1_000_000),
    ("claude", Thinking::Bound, 1_000_000),
    ("deepseek-flash", Thinking::ByEffort, 1_000_000),
    ("gemini", Thinking::ByEffort, 1_048_576),
    ("gpt-4", Thinking::Never, 128_000),
    ("gpt-5", Thinking::ByEffort, 272_000),
    ("gpt-6", Thinking::ByEffort, 922_000),
];

fn family(model: &str) -> Option<&'static (&'static str, Thinking, u64)> {
    let plain = catalogue::plain_name(model);
    FAMILIES.iter().find(|(start, ..)| plain.starts_with(start))
}

impl Thinking {
    pub fn of(model: &str) -> Self {
        family(model).map_or(Self::ByEffort, |family| family.1)
    }
}

impl Facts {
    pub const fn guess(window: u64, output: u64, vision: bool) -> Self {
        Self { window, output, vision, efforts: Vec::new(), cost: None }
    }

    /// What is known without asking. `entries` are the catalogue's for this model, anywhere.
    pub fn known(vendor: &Vendor, model: &str, entries: &[Entry]) -> Self {
        let is_own = |entry: &&Entry| entry.provider == vendor.name;
        let is_makers = |entry: &&Entry| {
            vendors::named(&entry.provider).is_some_and(|it| it.kind == Kind::Maker)
        };
        let is_exact = |entry: &&Entry| entry.name == model;
        let own = entries.iter().filter(is_own).find(is_exact).or(entries.iter().find(is_own));
        let mut facts = match (own.or(entries.iter().find(is_makers)), family(model)) {
            (Some(entry), _) => Self {
                window: entry.window,
                output: entry.output.min(MOST_OUTPUT),
                vision: entry.vision,
                efforts: entry.efforts.clone(),
                cost: entry.cost.clone(),
            },
            (None, Some(&(.., window))) => Self { window, vision: true, ..vendor.guess.clone() },
            (None, None) => vendor.guess.clone(),
        };
        // Whoever else serves a maker's model has prices and limits of its own. So has a variant
        // such as `NAME:free`.
        let is_resold = matches!(vendor.kind, Kind::Reseller | Kind::Azure) && !model.contains(':');
        if own.is_none() && !is_resold {
            facts = Self { output: facts.output.min(vendor.guess.output), cost: None, ..facts };
        }
        facts
    }

    pub fn under(self, told: &Told) -> Self {
        Self {
            window: told.window.unwrap_or(self.window),
            output: told.output.unwrap_or(self.output),
            vision: told.vision.unwrap_or(self.vision),
            cost: told.cost.clone().or(self.cost),
            ..self
        }
    }

    /// The effort that the model takes and is nearest to the wanted one, the higher of two.
    pub fn nearest_effort<'a>(&'a self, wanted: &'a str) -> &'a str {
        let rank = |effort: &str| EFFORTS.iter().position(|it| *it == effort).unwrap_or_default();
        let nearest = self.efforts.iter().rev().min_by_key(|it| rank(it).abs_diff(rank(wanted)));
        nearest.map_or(wanted, String::as_str)
    }
}
