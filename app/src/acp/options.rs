//! The model, the effort and the mode, as an editor's menus. Setting one is a slash command.

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigSelectOption,
    SessionMode, SessionModeState,
};
use dashr_host::Mode;
use dashr_host::protocol::{DEFAULT_EFFORT, State, efforts};
use dashr_sdk::llm::Model;
use dashr_sdk::prelude::*;

const MODEL: &str = "model";
const EFFORT: &str = "effort";
pub const MODE: &str = "mode";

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
        let values = Mode::all(state).into_iter().map(|mode| {
            let option = SessionConfigSelectOption::new(mode.id(), format!("{mode:?}"));
            option.description(mode.description().to_owned())
        });
        SessionConfigOption::select(MODE, "Mode", current, values.collect::<Vec<_>>())
            .category(Category::Mode)
    });
    let others = [
        select(MODEL, "Model", Category::Model, model.id(), ids),
        select(EFFORT, "Effort", Category::ThoughtLevel, effort, efforts(model)),
    ];
    mode.into_iter().chain(others).collect()
}

/// The mode again, for editors that have no config options.
pub fn modes(state: &State) -> Option<SessionModeState> {
    let offer = |it: Mode| {
        SessionMode::new(it.id(), format!("{it:?}")).description(it.description().to_owned())
    };
    Some(SessionModeState::new(mode(state)?, Mode::all(state).into_iter().map(offer).collect()))
}

pub fn mode(state: &State) -> Option<&'static str> {
    (Mode::all(state).len() > 1).then(|| Mode::of(state).id())
}

/// The command that gives an option a value.
pub fn command(state: &State, option: &str, value: &str) -> Result<String> {
    let is_valid = match option {
        MODEL | EFFORT => !value.trim().is_empty(),
        MODE => Mode::all(state).iter().any(|mode| mode.id() == value),
        _ => false,
    };
    is_valid.then(|| format!("/{option} {value}")).ok_or_else(|| {
        Code::InvalidArgs.error(format!("the option `{option}` cannot be `{value}`"))
    })
}
