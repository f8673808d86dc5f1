//! What the project and the user have set up for agents, and is not used.

use dashr_conventions::trust::REMEDY;
use dashr_distro::Plan;
use dashr_host::{Choice, setup};
use dashr_sdk::host::Paths;

use super::Check;

pub fn checks(paths: &Paths, choice: &Choice, plan: Option<&Plan>) -> Vec<Check> {
    let survey = setup::survey(paths);
    let trust = match setup::untrusted(&survey, &choice.trust(paths)) {
        Some(text) => Some(Check::warning("setup", text, REMEDY)),
        None if survey.items.is_empty() => None,
        None => Some(Check::ok(
            "setup",
            format!("trusted: {}", survey.name(&Vec::from_iter(&survey.items))),
        )),
    };
    let unused = plan.map_or(survey.unused.clone(), |plan| setup::unused(&survey, plan));
    let unused = unused.into_iter().chain(survey.unused_of_user.clone());
    let unused = unused.map(|text| Check { fix: None, ..Check::warning("setup", text, "") });
    trust.into_iter().chain(unused).collect()
}
