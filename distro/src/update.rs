//! `dashr plugin update`: fetch again, check, and only then replace.

use std::collections::BTreeSet;

use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result};

use crate::check::{self, Outcome};
use crate::lockfile::Locked;
use crate::market::Markets;
use crate::npm::Origin;
use crate::source::Source;
use crate::stage::Staged;
use crate::{Added, Kind, Profile, Store, Wanted, pack};

/// What a person should know of a new version.
pub struct News<'a> {
    /// What it brings.
    pub notes: &'a [String],
    /// Those of the notes that are about a hook or a server that the old version did not have.
    pub programs: Vec<String>,
}

/// Updates plugins one by one, and fetches each market once.
pub struct Updater<'a> {
    paths: &'a Paths,
    profile: Profile,
    refreshed: BTreeSet<String>,
}

impl<'a> Updater<'a> {
    /// `profile` is for a crate.
    pub fn new(paths: &'a Paths, profile: Profile) -> Self {
        Self { paths, profile, refreshed: BTreeSet::new() }
    }

    /// The new version, if there is one. After an error the old one is still there. `review` can
    /// stop it before its check runs it.
    pub async fn update(
        &mut self,
        name: &str,
        review: &dyn Fn(&News) -> Result<()>,
    ) -> Result<Option<Added>> {
        let store = Store::new(&self.paths.home);
        let old = store.get(name)?;
        let wanted = self.newest(&store, &old).await?;
        let staged = wanted.stage(self.paths, self.profile, &drop).await;
        let checked = async {
            let staged = staged?.accepted(&wanted)?;
            let new = staged.made.added.iter().find(|it| it.name == name).cloned();
            let new = new.ok_or_else(|| {
                Code::Config.error("its source no longer has a plugin of that name; add it afresh")
            })?;
            if is_same(&store, &old, &new, &staged)? {
                return Ok(None);
            }
            let programs = new_programs(&store, &old, &new, &staged)?;
            review(&News { notes: &staged.made.notes, programs })?;
            let verdicts = check::try_staged(self.paths, &staged).await?;
            match verdicts.into_iter().find(|it| it.outcome != Outcome::Pass) {
                Some(verdict) => Err(Code::Failed.error(verdict.reason.unwrap_or_default())),
                None => Ok(Some((new, staged))),
            }
        };
        match checked.await {
            Ok(None) => Ok(None),
            Ok(Some((new, staged))) => {
                store.insert(&staged)?;
                Ok(Some(new))
            }
            Err(error) => {
                if let Some(edit) = crate::python::edit_of(&old)? {
                    store.reject(name, edit.checksum()?)?;
                }
                Err(error)
            }
        }
    }

    async fn newest(&mut self, store: &Store, old: &Added) -> Result<Wanted> {
        if let Some(listing) = &old.listing {
            let markets = Markets::new(&self.paths.home);
            if markets.has(&listing.market) {
                if !self.refreshed.contains(&listing.market) {
                    markets.refresh(&listing.market).await?;
                    self.refreshed.insert(listing.market.clone());
                }
                return markets.get(&listing.market)?.wanted(listing.name());
            }
        }
        // A market that is gone cannot say which commit is next.
        let follows = old.follows.as_deref().filter(|_| old.listing.is_none());
        let source = match Source::parse(&old.address(follows))? {
            Source::Npm(Origin::Registry { name, .. }) => {
                Source::Npm(Origin::Registry { name, version: None })
            }
            source => source,
        };
        let locked = Locked::of(store, old).unwrap_or_default();
        let release = locked.packages.release().into();
        Ok(Wanted { listing: old.listing.clone(), release, ..Wanted::of(source) })
    }
}

fn is_same(store: &Store, old: &Added, new: &Added, staged: &Staged) -> Result<bool> {
    if store.verify(old).is_err() {
        return Ok(false);
    }
    let (before, after) = (Locked::of(store, old)?, Locked::at(new, &staged.content)?);
    Ok(before.facts(&old.name) == after.facts(&new.name) && old.listing == new.listing)
}

fn new_programs(store: &Store, old: &Added, new: &Added, staged: &Staged) -> Result<Vec<String>> {
    if new.kind() != Kind::Pack {
        return Ok(Vec::new());
    }
    // An old version that is damaged, or was no pack, vouches for nothing.
    let known = store.verify(old).and_then(|()| pack::programs(&store.path(old)));
    let (known, mut programs) = (known.unwrap_or_default(), pack::programs(&staged.content)?);
    programs.retain(|it| !known.contains(it));
    Ok(programs)
}
