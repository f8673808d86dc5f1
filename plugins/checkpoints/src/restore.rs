//! Compares trees, and puts a tree's files back on disk.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use dashr_sdk::checkpoints::{Change, ChangeKind};
use dashr_sdk::prelude::*;

use crate::git::{Git, fields, joined};

const MAX_PATCH_BYTES: u64 = 2 << 20;
/// Under the store's own threshold, git would call every file binary.
const AS_TEXT: [&str; 3] = ["-c", "core.bigFileThreshold=8m", "diff-tree"];

/// A file that differs, by the bytes of its path.
pub struct Difference {
    pub path: Vec<u8>,
    pub kind: ChangeKind,
}

impl From<Difference> for Change {
    fn from(difference: Difference) -> Self {
        Self::new(String::from_utf8_lossy(&difference.path), difference.kind)
    }
}

pub async fn differences(git: &Git, from: &str, to: &str) -> Result<Vec<Difference>> {
    let output = git.run(&["diff-tree", "-r", "-z", "--name-status", from, to], b"").await?;
    let fields: Vec<_> = fields(&output).collect();
    let difference = |[status, path]: &[&[u8]; 2]| Difference {
        path: path.to_vec(),
        kind: match *status {
            b"A" => ChangeKind::Added,
            b"D" => ChangeKind::Removed,
            _ => ChangeKind::Modified,
        },
    };
    Ok(fields.as_chunks().0.iter().map(difference).collect())
}

/// The files that differ, with the lines that each has gained and lost.
pub async fn changes(git: &Git, from: &str, to: &str) -> Result<Vec<Change>> {
    let counted =
        git.run(&[&AS_TEXT[..], &["-r", "-z", "--numstat", from, to]].concat(), b"").await?;
    let lines = fields(&counted).map(|field| {
        let field = String::from_utf8_lossy(field);
        let mut counts = field.split('\t').map(str::parse);
        Some((counts.next()?.ok()?, counts.next()?.ok()?))
    });
    let differences = differences(git, from, to).await?.into_iter().zip(lines);
    Ok(differences.map(|(difference, lines)| Change::from(difference).with_lines(lines)).collect())
}

pub async fn patch(git: &Git, from: &str, to: &str) -> Result<String> {
    let args = [&AS_TEXT[..], &["-p", "--no-ext-diff", from, to]].concat();
    let patch = git.head(&args, b"", MAX_PATCH_BYTES).await?;
    let cut = if patch.len() as u64 == MAX_PATCH_BYTES { "\n[cut at 2 MiB]\n" } else { "" };
    Ok(String::from_utf8_lossy(&patch).into_owned() + cut)
}

/// Writes files of a tree into the work tree: the given ones, or else all.
pub async fn check_out(git: &Git, tree: &str, paths: Option<&[&[u8]]>) -> Result<()> {
    let folder = tempfile::tempdir_in(&git.store)?;
    let index =
        Utf8PathBuf::try_from(folder.path().join("index")).map_err(|it| it.into_io_error())?;
    let git = Git { index, ..git.clone() };
    git.run(&["read-tree", tree], b"").await?;
    let Some(paths) = paths else {
        return git.run(&["checkout-index", "--force", "--all"], b"").await.map(drop);
    };
    let files = paths.iter().map(|path| on_disk(&git.work_tree, path));
    let modes: Vec<_> = files.filter_map(|file| Some((mode(&file)?, file))).collect();
    let input = joined(paths.iter().copied());
    git.run(&["checkout-index", "--force", "-z", "--stdin"], &input).await?;
    // Git knows only whether a file is executable, and would make a private one public.
    for (before, file) in modes {
        let Some(now) = mode(&file) else { continue };
        let executable = if now & 0o100 == 0 { 0 } else { (before & 0o444) >> 2 };
        fs::set_permissions(file, Permissions::from_mode(before & 0o666 | executable))?;
    }
    Ok(())
}

/// Removes a file, and the folders that this leaves empty.
pub fn remove(root: &Utf8Path, path: &[u8]) -> Result<()> {
    let file = on_disk(root, path);
    fs::remove_file(&file).map_err(|error| Error::from(error).context(file.display()))?;
    let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != root);
    let _ = folders.try_for_each(fs::remove_dir);
    Ok(())
}

/// What writing a path would destroy: the file there or in place of a folder on the way, or all
/// that is in the folder there.
pub fn in_the_way(root: &Utf8Path, path: &[u8]) -> Vec<Vec<u8>> {
    let mut place = PathBuf::from(root);
    for part in Path::new(OsStr::from_bytes(path)) {
        place.push(part);
        match place.symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(_) => break,
            Err(_) => return Vec::new(),
        }
    }
    let places = match place.is_symlink() {
        true => vec![place],
        false => {
            let all = walkdir::WalkDir::new(place).into_iter().flatten();
            let files = all.filter(|it| it.file_type().is_file() || it.path_is_symlink());
            files.map(walkdir::DirEntry::into_path).collect()
        }
    };
    places
        .iter()
        .flat_map(|it| it.strip_prefix(root))
        .map(|it| it.as_os_str().as_bytes().into())
        .collect()
}

fn on_disk(root: &Utf8Path, path: &[u8]) -> PathBuf {
    root.as_std_path().join(OsStr::from_bytes(path))
}

fn mode(file: &Path) -> Option<u32> {
    file.symlink_metadata().ok().filter(|it| it.is_file()).map(|it| it.permissions().mode())
}
