//! The commands, other than the front ends and `session import`.

pub mod accounts;
pub mod demo;
pub mod doctor;
pub mod export;
pub mod harness;
pub mod live;
pub mod login;
pub mod models;
pub mod plugin;
pub mod preset;
pub mod prompt;
pub mod replay;
pub mod search;
pub mod servers;
pub mod session;
pub mod setup;
pub mod trust;
pub mod web;
