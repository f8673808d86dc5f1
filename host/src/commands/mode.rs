//! `/mode`.

use dashr_sdk::prelude::*;

use super::Use;
use crate::Mode;
use crate::protocol::{Commanded, Input};

impl Use<'_> {
    /// With no argument it takes the next mode.
    pub(super) async fn mode(&self) -> Result<Commanded> {
        // A message that follows must find the new mode.
        let _held = self.host.rearranging.write().await;
        let state = self.host.state().await?;
        let modes = Mode::all(&state);
        let wanted = match self.argument {
            Some(word) => modes.iter().find(|mode| mode.id().eq_ignore_ascii_case(word)),
            None => modes.iter().cycle().skip_while(|it| **it != Mode::of(&state)).nth(1),
        };
        let wanted = *wanted.ok_or_else(|| self.misused("this preset has no such mode"))?;
        let mut switches =
            [("ask", state.is_asking, Mode::Ask), ("plan", state.is_plan_mode, Mode::Plan)];
        // The new guard goes up before the old one comes down.
        switches.sort_by_key(|(.., mode)| *mode != wanted);
        for (name, is_on, mode) in switches {
            if is_on.is_some_and(|is_on| is_on != (mode == wanted)) {
                let input =
                    Input::new(format!("/{name} {}", if mode == wanted { "on" } else { "off" }));
                self.host.command_of_plugin(&input, self.cancel.clone()).await?;
            }
        }
        Ok(format!("The mode is `{}`: {}.", wanted.id(), wanted.description().to_lowercase())
            .into())
    }
}
