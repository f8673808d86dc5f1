//! The loop, through the `agents` service.

#![allow(clippy::unwrap_used)]

mod calls;
mod inbox;
mod replies;
mod stage;
