//! `deny_read`: from globs to the files that they match now, under whatever name.

mod excludes;
mod search;

use std::collections::BTreeSet;
use std::time::Instant;

use dashr_sdk::prelude::*;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use parking_lot::Mutex;

pub use self::excludes::variables as git_variables;
use self::search::{Pattern, Search};
use crate::layout::{Layout, start_of};
use crate::plan::Hidden;

/// A search is repeated only after this many times as long as it took.
const REST: u32 = 10;

#[derive(Default)]
pub struct Hiding {
    found: Mutex<Arc<Found>>,
    search: Arc<tokio::sync::Mutex<Search>>,
}

/// What one search gave.
#[derive(Default)]
pub struct Found {
    /// They match whatever may be made later, too.
    globs: Vec<String>,
    matcher: GlobSet,
    /// What is there now, and its other names.
    paths: BTreeSet<Utf8PathBuf>,
    /// Why it may not be all.
    pub gap: Option<String>,
    stale_at: Option<Instant>,
}

impl Hiding {
    /// A path of the config as an absolute glob.
    pub fn glob_of(written: &str, workspace: &Utf8Path) -> String {
        let (start, rest) = start_of(written.trim(), workspace);
        Utf8Path::new(&globset::escape(start.as_str())).join(rest).into()
    }

    pub async fn add(&self, globs: Vec<String>) -> Result<()> {
        let mut search = self.search.lock().await;
        let mut all = self.found.lock().globs.clone();
        for pattern in globs.iter().map(|glob| Pattern::new(glob)) {
            all.extend(pattern.globs());
            search.add(pattern);
        }
        let mut matcher = GlobSetBuilder::new();
        let wrong = |error: globset::Error| {
            Code::Config.error(format!("{error}; write what may not be read like `**/*.pem`"))
        };
        for glob in &all {
            matcher.add(GlobBuilder::new(glob).literal_separator(true).build().map_err(wrong)?);
        }
        let matcher = matcher.build().map_err(wrong)?;
        *self.found.lock() = Arc::new(Found { globs: all, matcher, ..Found::default() });
        Ok(())
    }

    pub fn is_active(&self) -> bool {
        !self.found.lock().globs.is_empty()
    }

    /// What is hidden, after a search if one is due.
    pub async fn now(&self, layout: &Arc<Layout>) -> Result<Arc<Found>> {
        let fresh = || Some(self.found.lock().clone()).filter(|found| found.is_fresh());
        if let Some(found) = fresh() {
            return Ok(found);
        }
        let mut search = self.search.clone().lock_owned().await;
        if let Some(found) = fresh() {
            return Ok(found);
        }
        let (old, layout) = (self.found.lock().clone(), layout.clone());
        let searching = tokio::task::spawn_blocking(move || {
            let started = Instant::now();
            let (paths, gap) = search.run(&old.matcher, &layout.folders);
            let stale_at = Some(Instant::now() + started.elapsed() * REST);
            if paths != old.paths || old.stale_at.is_none() {
                excludes::write(&layout, &paths);
            }
            let (globs, matcher) = (old.globs.clone(), old.matcher.clone());
            (Arc::new(Found { globs, matcher, paths, gap, stale_at }), search)
        });
        let (found, _search) = searching.await?;
        *self.found.lock() = found.clone();
        Ok(found)
    }
}

impl Found {
    fn is_fresh(&self) -> bool {
        self.globs.is_empty() || self.stale_at.is_some_and(|at| Instant::now() < at)
    }

    /// Whether a real path is hidden.
    pub fn has(&self, path: &Utf8Path) -> bool {
        !self.globs.is_empty()
            && path.ancestors().any(|it| self.paths.contains(it) || self.matcher.is_match(it))
    }

    pub fn globs(&self) -> Vec<String> {
        let others = self.paths.iter().filter(|path| !self.matcher.is_match(path));
        let others = others.map(|path| globset::escape(path.as_str()));
        self.globs.iter().cloned().chain(others).collect()
    }

    /// What a view must do, given the folders that commands can write.
    pub fn for_view(&self, writable: &[Utf8PathBuf]) -> Option<Hidden> {
        let can_move = |folder: &&Utf8Path| {
            folder.parent().is_some_and(|it| writable.iter().any(|root| it.starts_with(root)))
        };
        let above = self.paths.iter().flat_map(|it| it.ancestors().skip(1).take_while(can_move));
        let pinned = above.collect::<BTreeSet<_>>().into_iter().map(Utf8Path::to_owned).collect();
        let paths: Vec<_> = self.paths.iter().cloned().collect();
        (!paths.is_empty()).then_some(Hidden { paths, pinned })
    }
}
