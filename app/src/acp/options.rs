//! The model, the effort and the mode, as an editor's menus. Setting one is a slash command.

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigSelectOption,
    SessionMode, SessionModeState,
};
use dashr_host::protocol::{DEFAULT_EFFORT, State, efforts};
use dashr_sdk::llm::Model;
use dashr_sdk::prelude::*;

const MODEL: &str = "model";
const EFFORT: &str = "effort";
pub const MODE: &str = "mode";

/// The id, name and description of working and then of planning, and the command that begins each.
const MODES: [[&str; 4]; 2] = [
    ["work", "Work", "Change files and run commands, within the sandbox", "/plan off"],
    ["plan", "Plan", "Write nothing until you approve a plan", "/plan on"],
];

pub fn config(state: &State, models: &[Model]) -> Vec<SessionConfigOption> {
    let Some(model) = &state.model else { return Vec::new() };
    let select = |id, name, category, current: String, values: Vec<String>| {
        let values = values.into_iter().map(|it| SessionConfigSelectOption::new(it.clone(), it));
        SessionConfigOption::select(id, name, current, values.collect::<Vec<_>>())
            .category(category)
    };
    let mut ids: Vec<_> = models.iter().map(Model::id).collect();
    // Some clients take a current value that is not listed for no value.
    if !ids.contains(&model.id()) {
        ids.insert(0, model.id());
    }
    let effort = model.effort.clone().unwrap_or(DEFAULT_EFFORT.into());
    let mode = mode(state).map(|current| {
        let values = MODES.map(|[id, name, description, _]| {
            SessionConfigSelectOption::new(id, name).description(description.to_owned())
        });
        SessionConfigOption::select(MODE, "Mode", current, values.to_vec()).category(Category::Mode)
    });
    let others = [
        select(MODEL, "Model", Category::Model, model.id(), ids),
        select(EFFORT, "Effort", Category::ThoughtLevel, effort, efforts(model)),
    ];
    mode.into_iter().chain(others).collect()
}

/// The mode again, for editors that have no config options.
pub fn modes(state: &State) -> Option<SessionModeState> {
    let modes =
        MODES.map(|[id, name, text, _]| SessionMode::new(id, name).description(text.to_owned()));
    Some(SessionModeState::new(mode(state)?, modes.into()))
}

pub fn mode(state: &State) -> Option<&'static str> {
    Some(MODES[usize::from(state.is_plan_mode?)][0])
}

/// The command that gives an option a value.
pub fn command(state: &State, option: &str, value: &str) -> Result<String> {
    let command = match option {
        MODEL | EFFORT if !value.trim().is_empty() => Some(format!("/{option} {value}")),
        MODE if mode(state).is_some() => {
            MODES.iter().find(|[id, ..]| *id == value).map(|[.., command]| (*command).to_owned())
        }
        _ => None,
    };
    command.ok_or_else(|| {
        Code::InvalidArgs.error(format!("the option `{option}` cannot be `{value}`"))
    })
}
