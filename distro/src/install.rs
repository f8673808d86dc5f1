//! Putting plugins in the store: one that a person names, or those that a lockfile lists.

use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result};

pub use crate::library::describe;
use crate::lockfile::{self, Locked};
use crate::{Added, BUNDLED, Kind, Profile, Store, Wanted};

/// Fetches a source, and stores its plugins if they can work here. Also returns what a person
/// should know of them. `announce` hears of its kind before any of it runs.
pub async fn add(
    paths: &Paths,
    wanted: &Wanted,
    profile: Profile,
    announce: &dyn Fn(Kind),
) -> Result<(Vec<Added>, Vec<String>)> {
    let staged = wanted.stage(paths, profile, announce).await;
    let staged = staged.map_err(|it| Code::Config.error(it.message).context(wanted.label()))?;
    let staged = staged.accepted(wanted)?;
    Store::new(&paths.home).insert(&staged)?;
    Ok((staged.made.added, staged.made.notes))
}

/// Adds each plugin that a preset's lockfile lists and the store lacks. `say` is given what a
/// person should hear of each.
pub async fn install(
    paths: &Paths,
    preset: &str,
    profile: Profile,
    say: &dyn Fn(&str),
) -> Result<()> {
    let (plugins, path) = lockfile::plugins(paths, &crate::finder(paths).load(preset)?)?;
    let store = Store::new(&paths.home);
    for (name, locked) in plugins.iter().filter(|(_, it)| it.source != BUNDLED) {
        let is_locked = |added: &Added| {
            added.name == *name
                && Locked::of(&store, added).is_ok_and(|it| it.facts(name) == locked.facts(name))
                && store.verify(added).is_ok()
        };
        if store.list()?.iter().any(is_locked) {
            continue;
        }
        let adding = async {
            let wanted = Wanted::as_locked(locked, &path)?;
            let announce = |kind: Kind| {
                say(&format!("Adding `{name}` from {}. {}", wanted.source.label(), kind.trust()));
            };
            add(paths, &wanted, profile, &announce).await
        };
        let (_, notes) = adding.await.map_err(|it| it.context(format!("the plugin `{name}`")))?;
        notes.iter().for_each(|note| say(&format!("  {note}")));
    }
    Ok(())
}
