//! One libFuzzer binary for every parser. `TARGET` picks one, and `seeds/` has an input for each.
//!
//! Most parsers are private to their crates, so their source files are compiled into this one.

#![no_main]
#![allow(dead_code, unused_imports, reason = "only a part of each borrowed file is called")]

mod frames;
mod logs;
mod models;
mod screens;
mod settings;

use std::sync::LazyLock;

use dashr_sdk::prelude::*;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

#[path = "../../plugins/providers/src"]
mod providers {
    pub mod anthropic;
    pub mod api;
    pub mod catalogue;
    pub mod chat;
    pub mod config;
    pub mod draft;
    pub mod facts;
    pub mod failure;
    pub mod history;
    pub mod http;
    pub mod images;
    pub mod responses;
    pub mod sse;
    pub mod stream;
    pub mod vendors;
}

#[path = "../../plugins"]
mod plugins {
    #[path = "setup/src/action.rs"]
    pub mod action;
    #[path = "session/src/error.rs"]
    pub mod error;
    #[path = "sandbox/src/hosts.rs"]
    pub mod hosts;
    #[path = "session/src/index.rs"]
    pub mod index;
    #[path = "checkpoints/src/journal.rs"]
    pub mod journal;
    #[path = "checkpoints/src/legacy.rs"]
    pub mod legacy;
    #[path = "session/src/past.rs"]
    pub mod past;
    #[path = "session/src/relocate.rs"]
    pub mod relocate;
    #[path = "session/src/surface.rs"]
    pub mod surface;
}

#[path = "../../plugins/setup/src"]
mod setup {
    pub mod rule;
    pub mod shell;
}

#[path = "../../testbed/src/fuzz.rs"]
mod damage;

// What those files expect at the root of their crates. The rest stands in for modules that would
// bring in SQLite or every plugin, and that no target reaches.
use self::{plugins::*, providers::*, setup::*};
const LOG_FILE: &str = "session.jsonl";
const SHARING_VERSION: u32 = 2;
mod descriptors {
    pub const MAX: usize = 64;
}
mod objects {
    pub type Id = [u8; 32];
}
mod stage {
    pub fn is_bundled(_: &str) -> bool {
        unreachable!()
    }
}
mod files {
    pub async fn output_of<C>(_: C, _: &str) -> dashr_sdk::Result<String> {
        unreachable!()
    }
}

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match env("TARGET").as_str() {
    "anthropic" => |it| models::reply("anthropic", it),
    "chat" => |it| models::reply("openrouter", it),
    "responses" => |it| models::reply("openai", it),
    "sse" => models::events,
    "written-calls" => |it| models::written(&text(it)),
    "arguments" => models::arguments,
    "session-log" => logs::session,
    "dsh-log" => logs::dsh,
    "checkpoint-journal" => logs::checkpoints,
    "harness-journal" => logs::harness,
    "wire" => |it| frames::wire(&text(it)),
    "packets" => frames::packets,
    "preset" => |it| settings::preset(&text(it)),
    "claude-settings" => settings::claude,
    "command" => |it| settings::command(&text(it)),
    "shell" => |it| settings::shell(&text(it)),
    "rule" => |it| settings::rule(&text(it)),
    "addresses" => |it| settings::addresses(&text(it)),
    "output" => screens::output,
    "markdown" => |it| screens::markdown(&text(it)),
    other => panic!("there is no target `{other}`"),
});

/// A folder for the parsers that read only files.
static SCRATCH: LazyLock<Utf8PathBuf> = LazyLock::new(|| {
    let folder = Utf8Path::new(env!("CARGO_MANIFEST_DIR")).join("target/work").join(env("TARGET"));
    folder.join("scratch")
});

fuzz_target!(|bytes: &[u8]| TARGET(bytes));

// Changed bytes seldom leave JSON whole, so half of the changes to lines of JSON keep its syntax.
fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
    let (mut values, mut random) = (values(&bytes[..size]), fastrand::Rng::with_seed(seed.into()));
    if values.is_empty() || random.bool() {
        return fuzzer_mutate(bytes, size, most);
    }
    damage::values(&mut values, &mut random);
    let lines: String = values.iter().map(|value| format!("{value}\n")).collect();
    let size = lines.len().min(most);
    bytes[..size].copy_from_slice(&lines.as_bytes()[..size]);
    size
});

fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// The lines that are JSON.
fn values(bytes: &[u8]) -> Vec<Value> {
    bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect()
}

fn scratch_file(name: &str, bytes: &[u8]) -> Utf8PathBuf {
    let path = SCRATCH.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    path
}

/// The same result, whether the bytes come whole or a few at a time.
fn however_cut<T: PartialEq + std::fmt::Debug>(
    bytes: &[u8],
    read: impl Fn(std::slice::Chunks<u8>) -> T,
) -> T {
    let whole = read(bytes.chunks(usize::MAX));
    assert_eq!(whole, read(bytes.chunks(1 + bytes.len() % 13)));
    whole
}
