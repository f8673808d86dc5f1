//! Anthropic's Messages API.

mod read;
mod write;

pub use read::Events;
pub use write::write;
