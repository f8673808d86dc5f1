//! A session's `checkpoints/` folder: a git repository with no refs, and a list of its trees.

use std::collections::HashSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::time::SystemTime;

use dashr_sdk::checkpoints::Checkpoint;
use dashr_sdk::prelude::*;

use crate::git::{Git, fields, joined};

pub const FOLDER: &str = "checkpoints";
const LIST_FILE: &str = "list.json";
const VERSION: u32 = 1;

/// Every file is streamed into one pack: a loose object each is several times slower to write.
const CONFIG: &str = "[core]
\trepositoryformatversion = 0
\tbigFileThreshold = 1
\tcompression = 1
\tprotectNTFS = false
\tquotePath = false
";
/// These outrank the workspace's `.gitattributes`, so bytes are stored and restored as they are.
const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding !diff\n";

#[derive(Default, Serialize, Deserialize)]
struct List {
    version: u32,
    checkpoints: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    pub workspace: Utf8PathBuf,
    pub tree: String,
    pub fingerprint: Option<u64>,
}

pub fn entries(store: &Utf8Path) -> Result<Vec<Entry>> {
    let path = store.join(LIST_FILE);
    let list: List = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        read => serde_json::from_slice(&read?).map_err(|error| {
            Code::Failed.error(format!("{path} is damaged ({error}); remove it to start afresh"))
        })?,
    };
    if list.version > VERSION {
        return Err(Code::Failed.error(format!("{path} is from a newer dashr; upgrade this one")));
    }
    Ok(list.checkpoints)
}

/// Adds a checkpoint to the list, in one step.
pub fn add(
    git: &Git,
    turn: Option<u64>,
    tree: String,
    fingerprint: Option<u64>,
) -> Result<Checkpoint> {
    let (store, workspace) = (&git.store, git.work_tree.clone());
    let mut checkpoints = entries(store)?;
    let id = checkpoints.last().map_or(1, |last| last.checkpoint.id + 1);
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let checkpoint = Checkpoint::new(id, time).with_turn(turn);
    checkpoints.push(Entry { checkpoint: checkpoint.clone(), workspace, tree, fingerprint });
    let mut draft = tempfile::NamedTempFile::new_in(store)?;
    draft.write_all(&serde_json::to_vec(&List { version: VERSION, checkpoints })?)?;
    draft.as_file().sync_data()?;
    draft.persist(store.join(LIST_FILE)).map_err(|error| error.error)?;
    Ok(checkpoint)
}

/// Stores these files of the workspace as they are now, and returns their tree's id.
pub async fn write_tree(git: &Git, paths: &[Vec<u8>]) -> Result<String> {
    initialise(&git.store)?;
    // One launcher has the session open, so a lock is what a killed git left.
    let _ = fs::remove_file(git.index.with_extension("lock"));
    if let Ok(tree) = update_index(git, paths).await {
        return Ok(tree);
    }
    // A file changed while it was read, or a crash damaged the index, which is only a cache.
    let _ = fs::remove_file(&git.index);
    update_index(git, paths).await
}

async fn update_index(git: &Git, paths: &[Vec<u8>]) -> Result<String> {
    if git.index.exists() {
        let wanted: HashSet<_> = paths.iter().map(Vec::as_slice).collect();
        let indexed = git.run(&["ls-files", "-z"], b"").await?;
        let gone = joined(fields(&indexed).filter(|path| !wanted.contains(path)));
        if !gone.is_empty() {
            git.run(&["update-index", "--force-remove", "-z", "--stdin"], &gone).await?;
        }
    }
    // In the index's own order each entry is appended, and in any other the rest must move.
    let mut sorted: Vec<_> = paths.iter().map(Vec::as_slice).collect();
    sorted.sort_unstable();
    sorted.dedup();
    let update = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
    git.run(&update, &joined(sorted)).await?;
    Ok(String::from_utf8_lossy(&git.run(&["write-tree"], b"").await?).trim().to_owned())
}

fn initialise(store: &Utf8Path) -> Result<()> {
    // It is written last, so it stands for the rest.
    let head = store.join("HEAD");
    if head.metadata().is_ok_and(|head| head.len() > 0) {
        return Ok(());
    }
    for folder in ["objects/pack", "refs", "info"] {
        fs::create_dir_all(store.join(folder))?;
    }
    fs::write(store.join("config"), CONFIG)?;
    fs::write(store.join("info/attributes"), ATTRIBUTES)?;
    Ok(fs::write(head, "ref: refs/heads/main\n")?)
}
