//! How much the agent may do by itself. Plugins hold the state; this gives it one name.

use crate::protocol::State;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Work,
    Ask,
    Plan,
}

impl Mode {
    pub fn of(state: &State) -> Self {
        match (state.is_plan_mode, state.is_asking) {
            (Some(true), _) => Self::Plan,
            (_, Some(true)) => Self::Ask,
            _ => Self::Work,
        }
    }

    /// Those that the preset has, in the order in which a key goes round them.
    pub fn all(state: &State) -> Vec<Self> {
        let others = [state.is_asking.map(|_| Self::Ask), state.is_plan_mode.map(|_| Self::Plan)];
        [Self::Work].into_iter().chain(others.into_iter().flatten()).collect()
    }

    /// The word for it after `/mode`.
    pub fn id(self) -> &'static str {
        match self {
            Self::Work => "work",
            Self::Ask => "ask",
            Self::Plan => "plan",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Work => "Change files and run commands, within the sandbox",
            Self::Ask => "Ask before each edit and command",
            Self::Plan => "Write nothing until you approve a plan",
        }
    }
}
