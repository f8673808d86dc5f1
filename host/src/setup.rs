//! What a workspace has set up for agents, and how much of it is in use.

use dashr_conventions::trust::{Item, Stored};
use dashr_conventions::{Places, Survey};
use dashr_distro::Plan;
use dashr_sdk::host::{Paths, Trust};
use dashr_sdk::prelude::*;

use crate::Choice;

pub fn survey(paths: &Paths) -> Survey {
    Survey::of(Places::new(paths))
}

/// Trusts these items from now on.
pub fn trust(survey: &Survey, items: &[&Item]) -> Result<()> {
    let places = &survey.places;
    Stored::change(places, |stored| {
        items.iter().for_each(|it| it.add_to(&mut stored.trust, places))
    })
}

/// What is not trusted, on one line.
pub fn untrusted(survey: &Survey, trust: &Trust) -> Option<String> {
    let items = survey.untrusted(trust);
    (!items.is_empty()).then(|| format!("Not used, as it is not trusted: {}", survey.name(&items)))
}

/// What else was found and is not used under a plan, a sentence for each.
pub fn unused(survey: &Survey, plan: &Plan) -> Vec<String> {
    let rows = plan.rows();
    let lacking =
        survey.needs.iter().filter(|(plugin, _)| rows.iter().all(|row| row.plugin != **plugin));
    let lacking = lacking.map(|(plugin, file)| {
        let (file, preset) = (survey.places.shown(file), plan.name());
        format!("Some of {file} is not used, as the preset {preset} has no `{plugin}` row")
    });
    survey.unused.iter().cloned().chain(lacking).map(|it| dashr_sdk::text::inert(&it)).collect()
}

impl Choice {
    /// Makes `--trust-workspace` mean the workspace as it is now, so that no later edit is trusted.
    pub(crate) fn fix_trust(&mut self, paths: &Paths) {
        if std::mem::take(&mut self.trusts_workspace) {
            let (survey, mut trust) = (survey(paths), Trust::new());
            survey.items.iter().for_each(|item| item.add_to(&mut trust, &survey.places));
            self.lent_trust = Some(trust);
        }
    }

    pub fn trust(&self, paths: &Paths) -> Trust {
        let mut choice = self.clone();
        choice.fix_trust(paths);
        choice.lent_trust.unwrap_or_else(|| Stored::read(&Places::new(paths)).trust)
    }

    /// The path of the project's preset, if it has one that is trusted.
    pub(crate) fn projects_preset(&self, paths: &Paths) -> Option<String> {
        let places = Places::new(paths);
        let item = Survey::preset(&places).ok()??;
        item.is_in(&self.trust(paths), &places).then(|| item.file.into())
    }
}
