//! Programs that others publish, which tests install once in the shared cache.

use std::fs::{self, File};
use std::path::PathBuf;

use crate::Bed;

impl Bed {
    /// A folder in which this shell command has succeeded.
    pub fn installed(&self, command: &str) -> PathBuf {
        let name = command.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
        let folder = PathBuf::from(&self.env["DASHR_CACHE"]).join("test-installs").join(name);
        fs::create_dir_all(&folder).unwrap();
        let lock = File::create(folder.join("lock")).unwrap();
        lock.lock().unwrap();
        let once = format!("test -e installed || {{ {command} && touch installed; }}");
        self.spawn(self.program("sh").current_dir(&folder).args(["-c", &once])).wait().exits(0);
        folder
    }

    /// A Python that has these packages, which are separated by spaces.
    pub fn python_with(&self, packages: &str) -> PathBuf {
        let command = format!("python3 -m venv . && bin/pip install {packages}");
        self.installed(&command).join("bin/python")
    }
}
