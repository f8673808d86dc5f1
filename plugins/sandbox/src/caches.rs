//! Where tools keep their caches: what a private view must cover, and what to do without one.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use dashr_sdk::prelude::*;

use crate::layout::{resolve, user_home};

/// The standard folders that can move to a folder of the workspace's own.
const MOVABLE: [(&str, &str); 2] =
    [("XDG_CACHE_HOME", ".cache"), ("XDG_STATE_HOME", ".local/state")];
const MAX_SUBFOLDERS: usize = 200;
const DATA: (&str, &str) = ("XDG_DATA_HOME", ".local/share");
const SETTINGS: (&str, &str) = ("XDG_CONFIG_HOME", ".config");

/// Variables that move one tool's cache and nothing else. These hold code that the user's own
/// commands would run, so the real ones are never opened.
const REDIRECTED: [(&str, &str); 16] = [
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("CCACHE_DIR", "ccache"),
    ("COMPOSER_CACHE_DIR", "composer"),
    ("DENO_DIR", "deno"),
    ("GOCACHE", "go-build"),
    ("GOLANGCI_LINT_CACHE", "golangci-lint"),
    ("MPLCONFIGDIR", "matplotlib"),
    ("PIP_CACHE_DIR", "pip"),
    ("PNPM_HOME", "pnpm"),
    ("PRE_COMMIT_HOME", "pre-commit"),
    ("UV_CACHE_DIR", "uv"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("ZIG_GLOBAL_CACHE_DIR", "zig"),
    ("CHROME_CONFIG_HOME", "chrome"),
    ("npm_config_cache", "npm"),
    ("npm_package_config_node_gyp_devdir", "node-gyp"),
];

/// A toolchain whose cache shares a folder with its config or programs, so that it cannot move.
struct Toolchain {
    variable: &'static str,
    default: &'static str,
    folders: &'static [&'static str],
    locks: &'static [&'static str],
}

const GO: Toolchain =
    Toolchain { variable: "GOPATH", default: "go", folders: &["pkg"], locks: &[] };
const MAVEN: Toolchain = Toolchain {
    variable: "MAVEN_USER_HOME",
    default: ".m2",
    folders: &["repository", "wrapper"],
    locks: &[],
};
const TOOLCHAINS: [Toolchain; 5] = [
    Toolchain {
        variable: "CARGO_HOME",
        default: ".cargo",
        folders: &["registry", "git"],
        locks: &[".package-cache", ".package-cache-mutate"],
    },
    GO,
    Toolchain {
        variable: "GRADLE_USER_HOME",
        default: ".gradle",
        folders: &["caches", "wrapper", "daemon", "native", "notifications", "workers", ".tmp"],
        locks: &[],
    },
    MAVEN,
    Toolchain {
        variable: "NUGET_PACKAGES",
        default: ".nuget/packages",
        folders: &[""],
        locks: &[],
    },
];

/// The real folders of caches and state, wherever the user has put them. Most are hidden folders
/// of the home, or inside one.
pub fn folders() -> Vec<Utf8PathBuf> {
    let standard =
        MOVABLE.into_iter().chain([DATA]).filter_map(|(name, usual)| folder(name, usual));
    let named =
        REDIRECTED.into_iter().filter_map(|(name, _)| named(name)?.canonicalize_utf8().ok());
    // Go's folder may also hold the user's source.
    let toolchains = TOOLCHAINS.iter().filter_map(|it| match it.variable == GO.variable {
        true => it.make_folders().pop(),
        false => it.root(),
    });
    standard.chain(named).chain(toolchains).collect()
}

/// The real folder of settings.
pub fn settings() -> Option<Utf8PathBuf> {
    folder(SETTINGS.0, SETTINGS.1)
}

/// Readies a folder for [`redirect`]. Each tool's folder in the user's standard ones is linked from
/// there, so that what they have installed, such as a browser, is still found.
pub fn link_tool_folders(into: &Utf8Path) {
    for (variable, usual) in MOVABLE {
        let own = into.join(usual);
        // Commands can write here, and may have left a link that leads elsewhere.
        if resolve(&own).is_ok_and(|real| real == own) && fs::create_dir_all(&own).is_ok() {
            for real in tool_folders(variable, usual) {
                let _ = symlink(&real, own.join(real.file_name().unwrap_or_default()));
            }
        }
    }
}

/// The variables that send caches into a folder.
pub fn redirect(into: &Utf8Path) -> BTreeMap<String, String> {
    // A toolchain that has no folder yet has no config to lose.
    let unused = TOOLCHAINS.iter().filter(|toolchain| toolchain.root().is_none());
    let unused = unused.map(|toolchain| (toolchain.variable, toolchain.default));
    let places = REDIRECTED.into_iter().chain(MOVABLE).chain(unused);
    let places =
        places.map(|(variable, name)| (variable.to_owned(), into.join(name).into_string()));
    // Only Maven's wrapper heeds its variable.
    let maven = MAVEN.root().is_none().then(|| {
        let options = std::env::var("MAVEN_OPTS").unwrap_or_default();
        ("MAVEN_OPTS".to_owned(), format!("-Dmaven.repo.local={into}/.m2/repository {options}"))
    });
    places.chain(maven).collect()
}

/// The real caches that are written where they are, when there is no private view.
pub fn opened() -> Vec<Utf8PathBuf> {
    let standard = MOVABLE.into_iter().flat_map(|(variable, usual)| tool_folders(variable, usual));
    let toolchains = TOOLCHAINS.iter().flat_map(|it| [it.make_folders(), it.make_locks()].concat());
    standard.chain(toolchains).collect()
}

/// The store that pnpm used for a project in a subfolder of the workspace. In a private view it
/// cannot link from there, so it would choose another store, and then refuse the project.
pub fn pnpm_store(workspace: &Utf8Path) -> Option<String> {
    let subfolders = workspace.read_dir_utf8().ok()?.flatten().take(MAX_SUBFOLDERS);
    let records = subfolders.map(|it| it.path().join("node_modules/.modules.yaml"));
    records.filter_map(|record| dashr_walk::read_small(record.as_ref())).find_map(|record| {
        let mut fields = record.lines().filter_map(|line| line.split_once(':'));
        let (_, store) = fields.find(|(key, _)| key.contains("storeDir"))?;
        Some(store.trim_matches([' ', '"', ',']).to_owned())
    })
}

fn named(variable: &str) -> Option<Utf8PathBuf> {
    let first = Utf8PathBuf::from(std::env::var(variable).ok()?.split(':').next()?);
    first.is_absolute().then_some(first)
}

fn folder(variable: &str, usual: &str) -> Option<Utf8PathBuf> {
    named(variable).or_else(|| Some(user_home()?.join(usual)))?.canonicalize_utf8().ok()
}

fn tool_folders(variable: &str, usual: &str) -> impl Iterator<Item = Utf8PathBuf> + use<> {
    let entries = folder(variable, usual).and_then(|it| it.read_dir_utf8().ok()).into_iter();
    (entries.flatten().flatten())
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .filter(|entry| REDIRECTED.iter().all(|(_, name)| *name != entry.file_name()))
        .map(|entry| entry.into_path())
}

/// A rule or a mount needs its path to exist, so what is missing is made.
impl Toolchain {
    fn root(&self) -> Option<Utf8PathBuf> {
        folder(self.variable, self.default)
    }

    fn make_folders(&self) -> Vec<Utf8PathBuf> {
        self.make(self.folders, |path| fs::create_dir_all(path).is_ok())
    }

    fn make_locks(&self) -> Vec<Utf8PathBuf> {
        self.make(self.locks, |path| path.exists() || fs::File::create_new(path).is_ok())
    }

    fn make(&self, names: &[&str], make: fn(&Utf8PathBuf) -> bool) -> Vec<Utf8PathBuf> {
        let Some(root) = self.root() else { return Vec::new() };
        names.iter().map(|name| root.join(name)).filter(make).collect()
    }
}
