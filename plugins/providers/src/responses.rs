//! OpenAI's Responses API, with nothing stored on the server.

mod read;
mod write;

pub use read::Events;
pub use write::write;
