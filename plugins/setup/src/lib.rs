//! Permission rules and hooks, in Claude Code's formats.
//!
//! Both judge an [`action::Action`], which is a tool's call or what a cell does by itself.

mod action;
mod hooks;
mod permissions;
mod rule;
mod shell;

use dashr_sdk::prelude::*;
use dashr_sdk::text::inert;
use dashr_sdk::user::Notice;

async fn warn(ctx: &Context, text: impl AsRef<str>) {
    ctx.emit(Notice::warning(inert(text.as_ref()))).await;
}
