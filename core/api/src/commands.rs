//! Slash commands: what plugins offer to a person in a front end.

use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Effect, Scope};
use dashr_wire::{Callback, Cancel, Result};

use crate::agents::Agent;

/// The registry of commands.
#[service("commands")]
pub trait Commands {
    /// Adds a command.
    async fn register(&self, ctx: &Context, command: Command) -> Result<Effect>;

    /// The commands of a scope.
    async fn list(&self, scope: &Scope) -> Result<Vec<Command>>;
}

/// Something that a person can ask for by name.
#[data]
pub struct Command {
    /// Its name, without the slash.
    pub name: String,
    /// One line for a menu.
    pub description: String,
    /// Its body, which returns text for the person.
    pub run: Callback<Invocation, String>,
    /// What may follow the name, such as `[INSTRUCTIONS]`.
    #[optional]
    pub usage: String,
    /// The language that its text is in, such as `diff`, if that is not plain.
    #[optional]
    pub language: String,
}

/// One use of a command.
#[data]
pub struct Invocation {
    /// The agent in front.
    pub agent: Agent,
    /// What the person typed after the name.
    #[optional]
    pub arguments: String,
    /// Fires when the person gives up.
    #[optional]
    pub cancel: Cancel,
}
