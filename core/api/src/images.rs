//! Pictures for a model.

use camino::Utf8PathBuf;
use dashr_macros::core_service as service;
use dashr_wire::Result;

use crate::agents::Agent;
use crate::message::Image;

/// Makes a person's picture fit to be sent.
#[service("images")]
pub trait Images {
    /// Checks a PNG, JPEG, GIF or WebP file, scales it down if providers would refuse it, and
    /// keeps the result with the agent's session.
    async fn keep(&self, agent: &Agent, file: Utf8PathBuf) -> Result<Image>;
}
