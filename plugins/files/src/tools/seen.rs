//! The version of each file that an agent last read or wrote.
//!
//! It is kept in the agent's folder, since people edit files between sessions above all. Each line
//! there is a JSON array of the format's version, a path and the file's version.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

const FILE: &str = "seen-files.jsonl";
const FORMAT: u32 = 1;

type Versions = HashMap<Utf8PathBuf, String>;

#[derive(Default)]
pub struct Seen(Mutex<HashMap<String, Versions>>);

impl Seen {
    pub fn version(&self, agent: &Agent, path: &Utf8Path) -> Option<String> {
        self.of(agent).get(path).cloned()
    }

    pub fn note(&self, agent: &Agent, path: &Utf8Path, version: Option<String>) {
        let Some(version) = version else { return };
        if self.of(agent).insert(path.to_owned(), version.clone()).as_ref() != Some(&version) {
            let line = format!("{}\n", json!([FORMAT, path, version]));
            // If this fails the session's log does too, and that is reported.
            let file = File::options().append(true).create(true).open(agent.folder.join(FILE));
            let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
        }
    }

    fn of(&self, agent: &Agent) -> MappedMutexGuard<'_, Versions> {
        let load = || {
            let stored = std::fs::read(agent.folder.join(FILE)).unwrap_or_default();
            let lines = stored.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice);
            lines
                .filter_map(|(format, path, it): (u32, _, _)| {
                    (format == FORMAT).then_some((path, it))
                })
                .collect()
        };
        MutexGuard::map(self.0.lock(), |agents| agents.entry(agent.id.clone()).or_insert_with(load))
    }
}
