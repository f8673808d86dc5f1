//! Keeps toolchains working: each one's download cache is redirected, or else writable.

use std::collections::BTreeMap;

use dashr_sdk::prelude::*;

use crate::layout::user_home;

/// Variables that move a cache and nothing else. `XDG_CACHE_HOME` would also hide what the user
/// has installed there, such as browsers and model weights.
const REDIRECTED: [(&str, &str); 13] = [
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("CCACHE_DIR", "ccache"),
    ("COMPOSER_CACHE_DIR", "composer"),
    ("DENO_DIR", "deno"),
    ("GOCACHE", "go-build"),
    ("GOLANGCI_LINT_CACHE", "golangci-lint"),
    ("PIP_CACHE_DIR", "pip"),
    ("PRE_COMMIT_HOME", "pre-commit"),
    ("UV_CACHE_DIR", "uv"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("ZIG_GLOBAL_CACHE_DIR", "zig"),
    ("npm_config_cache", "npm"),
    ("npm_package_config_node_gyp_devdir", "node-gyp"),
];

/// A toolchain whose cache shares a folder with its config or programs, so that it cannot move.
struct InPlace {
    variable: &'static str,
    default: &'static str,
    folders: &'static [&'static str],
    locks: &'static [&'static str],
}

const IN_PLACE: [InPlace; 5] = [
    InPlace {
        variable: "CARGO_HOME",
        default: ".cargo",
        folders: &["registry", "git"],
        locks: &[".package-cache", ".package-cache-mutate"],
    },
    InPlace { variable: "GOPATH", default: "go", folders: &["pkg"], locks: &[] },
    InPlace {
        variable: "GRADLE_USER_HOME",
        default: ".gradle",
        folders: &["caches", "wrapper", "daemon", "native", "notifications", "workers", ".tmp"],
        locks: &[],
    },
    InPlace {
        variable: "MAVEN_USER_HOME",
        default: ".m2",
        folders: &["repository", "wrapper"],
        locks: &[],
    },
    InPlace { variable: "NUGET_PACKAGES", default: ".nuget/packages", folders: &[""], locks: &[] },
];

/// The variables that send caches into a folder.
pub fn redirect(into: &Utf8Path) -> BTreeMap<String, String> {
    // A toolchain that has no folder yet has no config to lose.
    let unused = IN_PLACE.iter().filter(|toolchain| toolchain.root().is_none());
    let unused = unused.map(|toolchain| (toolchain.variable, toolchain.default));
    let places = REDIRECTED.into_iter().chain(unused);
    places.map(|(variable, name)| (variable.to_owned(), into.join(name).into_string())).collect()
}

/// The caches that are written where they are. A rule needs its path to exist, so they are made.
pub fn writable() -> Vec<Utf8PathBuf> {
    let mut paths = Vec::new();
    for toolchain in &IN_PLACE {
        let Some(root) = toolchain.root() else { continue };
        for folder in toolchain.folders.iter().map(|name| root.join(name)) {
            if std::fs::create_dir_all(&folder).is_ok() {
                paths.push(folder);
            }
        }
        for lock in toolchain.locks.iter().map(|name| root.join(name)) {
            if lock.exists() || std::fs::File::create_new(&lock).is_ok() {
                paths.push(lock);
            }
        }
    }
    paths
}

impl InPlace {
    fn root(&self) -> Option<Utf8PathBuf> {
        let set = std::env::var(self.variable).ok().filter(|value| !value.is_empty());
        let set = set.and_then(|list| list.split(':').next().map(Utf8PathBuf::from));
        set.or_else(|| Some(user_home()?.join(self.default)))?.canonicalize_utf8().ok()
    }
}
