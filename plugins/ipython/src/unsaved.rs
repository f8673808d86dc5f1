//! What a snapshot lacks. It is kept on disk, so that a resume after `kill -9` can say so.

use std::fs;
use std::io::Write;

use dashr_sdk::prelude::*;

const FILE: &str = "kernel-unsaved.json";
const VERSION: u32 = 1;
const WIDTH: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Unsaved {
    /// How many cells have finished since the snapshot was taken.
    pub cells: u64,
    /// Whether tasks or threads have run on since.
    pub tasks: bool,
}

impl Unsaved {
    pub fn read(session_folder: &Utf8Path) -> Self {
        let bytes = fs::read(session_folder.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// This follows every cell, so it is not synced. With nothing to say there is no file.
    pub fn write(self, session_folder: &Utf8Path) -> std::io::Result<()> {
        let path = session_folder.join(FILE);
        if self == Self::default() {
            return fs::remove_file(path);
        }
        let content = json!({ "version": VERSION, "cells": self.cells, "tasks": self.tasks });
        // One short write of a fixed length is whole or absent. Truncating or replacing the file
        // would have ext4 flush it, and so slow the log's next sync.
        let mut file = fs::File::options().write(true).create(true).truncate(false).open(path)?;
        file.write_all(format!("{:WIDTH$}", content.to_string()).as_bytes())
    }

    /// For the model.
    pub fn sentences(self) -> Vec<String> {
        let Self { cells, tasks } = self;
        let cells = (cells > 0)
            .then(|| format!("The values are from before the last {cells} finished cell(s)."));
        let tasks =
            tasks.then(|| "What tasks and threads did between cells may be missing.".into());
        cells.into_iter().chain(tasks).collect()
    }
}
