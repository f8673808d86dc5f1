//! The files in which people set up coding agents, in Claude Code's formats.
//!
//! The launcher reads them to ask for trust, and plugins read them to use them. Both must see the
//! same things in a file, so both come here.

#![allow(missing_docs, reason = "no crate but the SDK is published")]

pub mod commands;
mod files;
pub mod front_matter;
pub mod hooks;
mod places;
mod scripts;
pub mod servers;
mod settings;
mod survey;
pub mod tools;
pub mod trust;

use std::collections::BTreeMap;

use dashr_sdk::Mount;
use dashr_sdk::prelude::*;
pub use places::{Places, project_folders, user_home};
pub use settings::Settings;
pub use survey::Survey;

/// What `${NAME}` stands for in a pack's files.
pub type Variables = BTreeMap<String, String>;

/// A text with each of these variables replaced.
pub fn substitute(text: &str, variables: &Variables) -> String {
    let replace =
        |text: String, (name, value): (_, &String)| text.replace(&format!("${{{name}}}"), value);
    variables.iter().fold(text.to_owned(), replace)
}

/// Runs a plugin of this build as a child of `ctx`, and waits until it has started.
pub async fn mount(ctx: &Context, id: &str, plugin: &str, config: Value) -> Result<()> {
    let found = dashr_sdk::linked().into_iter().find(|it| it.manifest.name == plugin);
    let found = found
        .ok_or_else(|| Code::Unavailable.error(format!("this build has no `{plugin}` plugin")))?;
    ctx.mount(Mount::new(id, found).with_config(config)).await?.rest().await.map(drop)
}
