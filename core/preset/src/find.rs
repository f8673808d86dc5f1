//! From a name or a path to a preset's file, and along its chain of `extends`.

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::text::inert;
use dashr_sdk::{Code, Result};

use crate::layer::Layer;
use crate::node::Node;
use crate::origin::suggest;
use crate::{Preset, yaml};

const EXTENSIONS: [&str; 2] = ["yml", "yaml"];

/// Where presets are looked up by name. The working folder is never one of the places.
#[derive(Clone, Debug)]
pub struct Finder {
    folder: Utf8PathBuf,
    shipped: Vec<(&'static str, &'static str)>,
}

/// A preset that has been located.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// One that is part of the program, by name.
    Shipped(&'static str),
    /// A file.
    File(Utf8PathBuf),
}

impl Finder {
    /// Looks in a person's folder, and then among the shipped pairs of a name and a text.
    pub fn new(folder: Utf8PathBuf, shipped: Vec<(&'static str, &'static str)>) -> Self {
        Self { folder, shipped }
    }

    /// The name of every preset, in order.
    pub fn names(&self) -> Vec<String> {
        let files = self.folder.read_dir_utf8().into_iter().flatten().flatten();
        let own = files.map(|file| file.into_path()).filter(|path| has_extension(path));
        let own = own.filter_map(|path| path.file_stem().map(str::to_owned));
        let mut names: Vec<_> = own.chain(self.shipped.iter().map(|it| it.0.into())).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The file in the person's folder that has this name.
    pub fn own(&self, name: &str) -> Option<Utf8PathBuf> {
        let mut paths = EXTENSIONS.iter().map(|it| self.folder.join(format!("{name}.{it}")));
        paths.find(|path| path.is_symlink() || path.exists())
    }

    /// Reads a preset and all that it extends. `wanted` is a path if it has a `/` or ends in `.yml`.
    pub fn load(&self, wanted: &str) -> Result<Preset> {
        let found =
            self.find(wanted, &[]).map_err(|problem| Code::Config.error(inert(&problem)))?;
        let (mut chain, mut layers) = (vec![found.clone()], vec![self.read(&found)?]);
        while let Some(parent) = layers.last().and_then(|layer| layer.extends.clone()) {
            let next = self.find(&parent.text, &chain).map_err(|it| parent.origin.error(it))?;
            if chain.iter().any(|earlier| earlier.is_same(&next)) {
                let names: Vec<_> = chain.iter().chain([&next]).map(Found::label).collect();
                let circle = names.join(" -> ");
                return Err(parent.origin.error(format!("`extends` forms a cycle: {circle}")));
            }
            if chain.len() == yaml::MAX_DEPTH {
                let limit = yaml::MAX_DEPTH;
                return Err(parent.origin.error(format!("more than {limit} presets are chained")));
            }
            layers.push(self.read(&next)?);
            chain.push(next);
        }
        Preset::merged(found, layers.into_iter().rev())
    }

    /// `chain` holds the presets that lead here. The last of them is the one that asks.
    fn find(&self, wanted: &str, chain: &[Found]) -> Result<Found, String> {
        if wanted.contains('/') || has_extension(wanted.into()) {
            let beside = chain.last().and_then(Found::path).map(folder_of);
            let path: Utf8PathBuf = beside.unwrap_or_default().join(wanted).components().collect();
            if !path.exists() {
                return Err(format!("there is no preset file {path}; {}", siblings(&path)));
            }
            return Ok(Found::File(path));
        }
        let shipped = self.shipped.iter().find(|it| it.0 == wanted).map(|it| Found::Shipped(it.0));
        let own = self.own(wanted).map(Found::File);
        // A person's `rlm.yml` may extend the shipped `rlm`, and shipped presets mean one another.
        let asks_for_shipped = chain.last().is_some_and(|asker| {
            asker.path().is_none() || own.as_ref().is_some_and(|own| own.is_same(asker))
        });
        let found = if asks_for_shipped { shipped.or(own) } else { own.or(shipped) };
        found.ok_or_else(|| {
            let hint = suggest(wanted, self.names().iter().map(String::as_str));
            format!("there is no preset `{wanted}` (a file is named by a path, such as ./{wanted}.yml); {hint}")
        })
    }

    fn read(&self, found: &Found) -> Result<Layer> {
        let text = match found {
            Found::File(path) => yaml::read(path)?,
            Found::Shipped(name) => {
                self.shipped.iter().filter(|it| it.0 == *name).map(|it| it.1).collect()
            }
        };
        Layer::read(Node::parse(&found.label(), &text)?)
    }
}

impl Found {
    /// Its file, unless it is shipped.
    pub fn path(&self) -> Option<&Utf8Path> {
        match self {
            Self::Shipped(_) => None,
            Self::File(path) => Some(path),
        }
    }

    fn label(&self) -> String {
        match self {
            Self::Shipped(name) => format!("<{name}>"),
            Self::File(path) => path.to_string(),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        let real = |found: &Self| found.path().and_then(|path| path.canonicalize().ok());
        self == other || real(self).is_some_and(|path| Some(path) == real(other))
    }
}

fn has_extension(path: &Utf8Path) -> bool {
    path.extension().is_some_and(|it| EXTENSIONS.contains(&it.to_lowercase().as_str()))
}

/// A preset that is linked into a person's folder still finds the files beside its original.
fn folder_of(path: &Utf8Path) -> Utf8PathBuf {
    let original = path.is_symlink().then(|| path.canonicalize_utf8().ok()).flatten();
    original.as_deref().unwrap_or(path).parent().map(Utf8Path::to_owned).unwrap_or_default()
}

fn siblings(missing: &Utf8Path) -> String {
    let files = Utf8Path::new(".").join(folder_of(missing)).read_dir_utf8();
    let names = files.into_iter().flatten().flatten().map(|file| file.file_name().to_owned());
    let mut names: Vec<_> = names.filter(|name| has_extension(name.as_str().into())).collect();
    names.sort();
    if names.is_empty() {
        return "check the path".into();
    }
    suggest(missing.file_name().unwrap_or_default(), names.iter().map(String::as_str))
}
