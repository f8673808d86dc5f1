//! What a person may write after `npm:`, and what a row calls the result.

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::{Code, Result};

use super::PREFIX;

const DSH_SCOPE: &str = "@deepseek-ai/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Registry {
        name: String,
        version: Option<String>,
    },
    Tarball(Utf8PathBuf),
    /// A package that needs no build.
    Folder(Utf8PathBuf),
}

impl Origin {
    pub fn parse(spec: &str) -> Result<Self> {
        if spec.ends_with(".tgz") {
            let path = Utf8Path::new(spec);
            let unreadable = |it| Code::Config.error(format!("cannot read {spec}: {it}"));
            return Ok(Self::Tarball(path.canonicalize_utf8().map_err(unreadable)?));
        }
        let (name, version) = match spec.rsplit_once('@') {
            Some((name, version)) if !name.is_empty() => (name, Some(version)),
            _ => (spec, None),
        };
        let is_version = |it: &str| is_word(it.trim_start_matches(['^', '~']), "+");
        if !is_package_name(name) || !version.is_none_or(is_version) {
            return Err(Code::Config.error(format!(
                "`{PREFIX}{spec}` names no package; write npm:PACKAGE, npm:PACKAGE@VERSION, or \
                 npm:FILE.tgz for what `npm pack` made"
            )));
        }
        Ok(Self::Registry { name: name.into(), version: version.map(str::to_owned) })
    }

    pub fn label(&self) -> String {
        match self {
            Self::Registry { name, version: None } => format!("{PREFIX}{name}"),
            Self::Registry { name, version: Some(it) } => format!("{PREFIX}{name}@{it}"),
            Self::Tarball(path) => format!("{PREFIX}{path}"),
            Self::Folder(path) => path.to_string(),
        }
    }
}

/// What a row calls a package. A package must not replace a bundled plugin by having its name.
pub(super) fn plugin_name(package: &str) -> String {
    let name = package.strip_prefix(DSH_SCOPE).unwrap_or(package).trim_start_matches('@');
    let name = name.replace(['/', '.'], "-");
    if crate::stage::is_bundled(&name) { format!("dsh-{name}") } else { name }
}

pub(super) fn is_package_name(name: &str) -> bool {
    match name.strip_prefix('@').and_then(|it| it.split_once('/')) {
        Some((scope, name)) => is_word(scope, "") && is_word(name, ""),
        None => is_word(name, ""),
    }
}

/// Nothing that npm could take for a flag, a path or a URL.
pub(super) fn is_word(text: &str, also: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it) || also.contains(it))
}
