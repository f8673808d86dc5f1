//! Finds files by their names, hidden ones included.

use dashr_sdk::fs::Listing;
use dashr_sdk::prelude::*;

use super::disk;
use super::search::{Omissions, Searcher, compile};

const MAX_PATHS: usize = 200_000;

pub fn glob(
    searcher: &Searcher,
    root: Utf8PathBuf,
    pattern: &str,
    cancel: &Cancel,
) -> Result<Listing> {
    let place = searcher.locate(root)?;
    let root = &place.path;
    if !place.reach().metadata().map_err(|error| disk::explain(&place, error))?.is_dir() {
        return Err(Code::InvalidArgs.error(format!("{root} is a file; pass a folder as path")));
    }
    let pattern = Utf8Path::new(pattern);
    let pattern =
        pattern.strip_prefix(root).or_else(|_| pattern.strip_prefix(".")).unwrap_or(pattern);
    if pattern.is_absolute() || pattern.starts_with("..") {
        return Err(Code::InvalidArgs
            .error(format!("`{pattern}` leads out of {root}; pass the folder to search as path")));
    }
    let matcher = compile(pattern.as_str())?;
    // What the pattern spells out is named outright, be it a link or ignored.
    let is_spelled_out = |part: &&str| !part.contains(['*', '?', '[', '{', '\\']);
    let folders = pattern.parent().into_iter().flat_map(Utf8Path::iter);
    let prefix: Utf8PathBuf = folders.take_while(is_spelled_out).collect();
    let folder = searcher.locate(root.join(&prefix))?;
    let (mut paths, mut omissions) = (Vec::new(), Omissions::default());
    if folder.reach().is_dir() {
        let depth = pattern.iter().count() - prefix.iter().count();
        let depth = (!pattern.as_str().contains("**")).then_some(depth);
        let named = pattern.iter().filter(is_spelled_out).map(Into::into).collect();
        for found in searcher.walk(&folder, &prefix, depth, named, cancel)? {
            paths.extend(found.file(Some(&matcher), &mut omissions).map(|(path, _)| path));
            if paths.len() > MAX_PATHS {
                return Err(Code::TooLarge.error(format!(
                    "over {MAX_PATHS} files match; narrow the pattern or the path"
                )));
            }
        }
    }
    Ok(Listing::new(root, paths).with_skipped(omissions.finish()))
}
