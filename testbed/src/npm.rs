//! A bed in which npm is quick, and what it installs is cut off from the network.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::Bed;

impl Bed {
    /// Gives npm the shared cache, and starts each sidecar in an empty network namespace where the
    /// system allows one.
    #[must_use]
    pub fn with_npm(mut self) -> Self {
        let cache = Path::new(&self.env["DASHR_CACHE"]).join("test-npm");
        self.env.retain(|name, _| !name.starts_with("DSH_"));
        self.env.insert("NPM_CONFIG_CACHE".into(), cache.display().to_string());
        self.env.insert("NPM_CONFIG_PREFER_OFFLINE".into(), "true".into());
        // A sidecar in the sandbox has no capabilities, and so needs a user namespace as well.
        let trial = Command::new("unshare").args(["-Un", "true"]).stderr(Stdio::null()).status();
        if trial.is_ok_and(|status| status.success()) {
            let script = "#!/bin/sh\nexec unshare -Un node \"$@\"\n";
            let node = self.write(self.root.join("offline-node"), script);
            fs::set_permissions(&node, fs::Permissions::from_mode(0o755)).unwrap();
            self.env.insert("DASHR_NODE".into(), node.display().to_string());
        }
        self
    }

    /// Packs a package as `NAME.tgz` in the workspace, and returns what `plugin add` calls it.
    /// `manifest` is laid over the least `package.json`.
    #[track_caller]
    pub fn pack(&self, name: &str, manifest: Value, files: &[(&str, &str)]) -> String {
        let folder = self.root.join("packed").join(name);
        let mut whole =
            json!({ "name": name, "version": "1.0.0", "type": "module", "main": "index.js" });
        whole.as_object_mut().unwrap().extend(manifest.as_object().cloned().unwrap_or_default());
        for (file, text) in files.iter().chain([&("package.json", &*whole.to_string())]) {
            self.write(folder.join("package").join(file), text);
        }
        let mut tar = self.program("tar");
        tar.args(["-czf", &format!("{name}.tgz"), "-C"]).arg(folder).arg("package");
        self.spawn(&mut tar).wait().exits(0);
        format!("npm:./{name}.tgz")
    }
}
