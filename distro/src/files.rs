//! Hashing files, writing them whole or not at all, and running the programs that make them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::Stdio;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_preset::yaml;
use dashr_sdk::{Code, Error, Result, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::process::Command;

/// The version of both kinds of lockfile.
pub(crate) const FORMAT: u32 = 1;

/// What a stored folder says of itself, so that a preset can be checked without running it.
pub(crate) const RECORD: &str = "dashr.json";

/// A folder that is deleted when this is dropped.
pub(crate) struct Scratch {
    pub path: Utf8PathBuf,
    _folder: tempfile::TempDir,
}

pub(crate) fn scratch_in(parent: &Utf8Path) -> Result<Scratch> {
    let make = || {
        std::fs::create_dir_all(parent)?;
        let folder = tempfile::Builder::new().prefix(".dashr-").tempdir_in(parent)?;
        let path = folder.path().canonicalize()?.try_into();
        Ok(Scratch {
            path: path.map_err(camino::FromPathBufError::into_io_error)?,
            _folder: folder,
        })
    };
    make().map_err(failed("make a folder in", parent))
}

pub(crate) fn sha256(path: &Utf8Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// The SHA-256 of the names, files and links under a folder.
pub(crate) fn sha256_of_tree(folder: &Utf8Path) -> io::Result<String> {
    let mut entries = folder.read_dir_utf8()?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by(|a, b| a.file_name().cmp(b.file_name()));
    let mut hasher = Sha256::new();
    for entry in entries {
        let content = match entry.file_type()? {
            kind if kind.is_dir() => format!("folder {}", sha256_of_tree(entry.path())?),
            kind if kind.is_file() => format!("file {}", sha256(entry.path())?),
            _ => format!("link {}", entry.path().read_link_utf8()?),
        };
        hasher.update(format!("{}\0{content}\0", entry.file_name()));
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Writes a file and its folders. A reader sees the old content or the new, even after a crash.
pub(crate) fn replace(path: &Utf8Path, content: &[u8]) -> Result<()> {
    let write = || {
        let path = camino::absolute_utf8(path)?;
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        // Unlike a temporary file's, these permissions follow the umask.
        let mut file = tempfile::Builder::new().make_in(folder, |it| File::create_new(it))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(io::Error::from)
    };
    write().map_err(failed("write", path))
}

pub(crate) fn read_lock<T: DeserializeOwned + Send>(path: &Utf8Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let text = yaml::read(path)?;
    let Header { version } = yaml::parse(path.as_str(), &text)?;
    if version != FORMAT {
        return Err(Code::Config.error(format!(
            "{path} has format {version}, and this dashr reads format {FORMAT}; upgrade dashr"
        )));
    }
    yaml::parse(path.as_str(), &text)
}

pub(crate) fn write_lock(path: &Utf8Path, comment: &str, lock: &impl Serialize) -> Result<()> {
    let text = serde_saphyr::to_string(lock).map_err(|it| Code::Failed.error(it.to_string()))?;
    replace(path, format!("# {comment}\n{text}").as_bytes())
}

/// Reads JSON as people save it. An error names the file as `shown`.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Utf8Path, shown: &str) -> Result<T> {
    let text = yaml::read(path);
    let text = text.map_err(|it| Code::Config.error(it.message.replace(path.as_str(), shown)))?;
    serde_json::from_str(&text)
        .map_err(|it| Code::Config.error(format!("{shown} is not valid: {it}")))
}

pub(crate) fn read_record<T: DeserializeOwned>(folder: &Utf8Path) -> Result<T> {
    let path = folder.join(RECORD);
    Ok(serde_json::from_slice(&std::fs::read(&path).map_err(failed("read", &path))?)?)
}

pub(crate) fn write_record(folder: &Utf8Path, record: &impl Serialize) -> Result<()> {
    replace(&folder.join(RECORD), &serde_json::to_vec_pretty(record)?)
}

/// Moves a file or a folder, which appears whole or not at all, even on another file system.
pub(crate) fn relocate(from: &Utf8Path, to: &Utf8Path) -> Result<()> {
    if std::fs::rename(from, to).is_ok() {
        return Ok(());
    }
    let scratch = scratch_in(to.parent().unwrap_or(to))?;
    let draft = scratch.path.join("draft");
    copy_tree(from, &draft).and_then(|()| std::fs::rename(&draft, to)).map_err(failed("write", to))
}

pub(crate) fn copy_tree(from: &Utf8Path, to: &Utf8Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if metadata.is_symlink() {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    }
    if metadata.is_file() {
        std::fs::copy(from, to)?;
        // Python's bytecode holds the time of its source.
        return File::open(to)?.set_modified(metadata.modified()?);
    }
    std::fs::create_dir(to)?;
    from.read_dir_utf8()?.try_for_each(|entry| {
        entry.and_then(|entry| copy_tree(entry.path(), &to.join(entry.file_name())))
    })
}

/// The real path of something that another's file names within a folder.
pub(crate) fn within(folder: &Utf8Path, path: &str) -> Result<Utf8PathBuf> {
    let mistake = |problem: &str| Code::Config.error(format!("`{}` {problem}", text::inert(path)));
    let real = folder.join(path).canonicalize_utf8().map_err(|_| mistake("is not there"))?;
    match real.starts_with(folder.canonicalize_utf8()?) {
        true => Ok(real),
        false => Err(mistake("leads out of its folder")),
    }
}

/// What the program prints. What it complains of goes to stderr.
pub(crate) async fn output_of(command: &mut Command, problem: &str) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().map_err(|error| {
        Code::Config.error(format!("`{program}` cannot be run ({error}); install it"))
    })?;
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        return Err(Code::Config.error(problem));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Names the action and the file in an I/O error.
pub(crate) fn failed(action: &str, path: &Utf8Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let doing = format!("cannot {action} {path}");
    move |error| Error::from(error).context(doing)
}
