//! Random changes by the agent and by a person, and random rewinds, against hashes of the disk.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use dashr_sdk::checkpoints::Checkpoints;
use dashr_sdk::sessions::Query;
use dashr_testbed::{Bed, fuzz};
use fastrand::Rng;

use super::bash;
use crate::bed;
use crate::mounted::Mounted;

/// Each file's hash, which covers its kind and its executable bit.
type Hashes = BTreeMap<PathBuf, u64>;

/// A checkpoint, with the files as they were, and as the person has left those that they changed
/// since.
struct Moment {
    id: u64,
    files: Hashes,
    theirs: BTreeMap<PathBuf, Option<u64>>,
}

fn hashes(folder: &Path) -> Hashes {
    let (mut found, mut pending) = (Hashes::new(), vec![folder.to_owned()]);
    while let Some(path) = pending.pop() {
        let (file, mut hasher) = (path.symlink_metadata().unwrap(), DefaultHasher::new());
        if file.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        match fs::read_link(&path) {
            Ok(target) => target.hash(&mut hasher),
            Err(_) => {
                (fs::read(&path).unwrap(), file.permissions().mode() & 0o100).hash(&mut hasher)
            }
        }
        found.insert(path, hasher.finish());
    }
    found
}

/// Any place below `own/` may be a file, a link or a folder. Those below `both/` are files.
fn command(random: &mut Rng) -> String {
    let mut place = || {
        let names = (0..random.usize(1..4)).map(|_| random.choice(["a", "b c", "é"]).unwrap());
        format!("'own/{}'", names.collect::<Vec<_>>().join("/"))
    };
    let (one, other, shared, text) = (place(), place(), random.u8(..3), random.u64(..));
    let room = format!("mkdir -p \"$(dirname {one})\"");
    match random.u8(..12) {
        0..=2 => format!("{room}; rm -rf {one}; echo {text} > {one}"),
        3 => format!("{room}; rm -rf {one}; seq {} > {one}", random.u32(50_000..90_000)),
        4 => format!("[ -f {one} ] && sed -i '1i {text}' {one}"),
        5 => format!("rm -rf {one}"),
        6 | 7 => format!("{room}; mv -T {other} {one}"),
        8 => format!("[ -f {one} ] && chmod +x {one}"),
        9 => format!("{room}; rm -rf {one}; ln -s /nowhere/{text} {one}"),
        10 => format!("mkdir -p both; echo {text} > both/{shared}"),
        _ => format!("rm -f both/{shared}"),
    }
}

fn person_acts(bed: &Bed, random: &mut Rng, moments: &mut [Moment]) {
    let path = bed.work.join(format!("both/{}", random.u8(..4)));
    match fs::read_to_string(&path) {
        Ok(text) if !text.starts_with("person") && random.bool() => fs::remove_file(&path).unwrap(),
        _ => drop(bed.write(&path, format!("person {}", random.u64(..)))),
    }
    let left = hashes(&bed.work).get(&path).copied();
    moments.iter_mut().for_each(|moment| _ = moment.theirs.insert(path.clone(), left));
}

#[tokio::test(flavor = "multi_thread")]
async fn going_back_restores_the_sessions_changes_exactly_and_keeps_the_persons() {
    let mut restored_files = 0;
    for (seed, mut random) in fuzz::seeds(4) {
        let bed = bed();
        let mounted = Mounted::new(&bed).await;
        let (checkpoints, session) =
            (mounted.service::<dyn Checkpoints>().await, &mounted.agent.session);
        let mut moments: Vec<Moment> = Vec::new();
        for round in 0..30 {
            let (files, theirs) = (hashes(&bed.work), BTreeMap::new());
            match random.u8(..6) {
                0 => person_acts(&bed, &mut random, &mut moments),
                1 | 2 if !moments.is_empty() => {
                    let moment = &moments[random.usize(..moments.len())];
                    let mut expected = moment.files.clone();
                    for (path, left) in &moment.theirs {
                        expected.remove(path);
                        expected.extend(left.map(|hash| (path.clone(), hash)));
                    }
                    let preview = checkpoints.preview(session, moment.id).await.unwrap();
                    assert_eq!(hashes(&bed.work), files, "seed {seed}, round {round}");
                    let restored = checkpoints.take_back(session, moment.id, vec![]).await.unwrap();
                    assert_eq!(hashes(&bed.work), expected, "seed {seed}, round {round}");
                    let previewed: Vec<_> =
                        preview.changes.into_iter().map(|it| it.with_lines(None)).collect();
                    assert_eq!((previewed, restored.lasting), (restored.changes.clone(), vec![]));
                    restored_files += restored.changes.len();
                    moments.push(Moment { id: restored.undo.id, files, theirs });
                }
                _ => {
                    let commands: Vec<_> =
                        (0..random.usize(1..6)).map(|_| command(&mut random)).collect();
                    mounted.turn(&bed, bash(&commands.join("\n"))).await;
                    let calls = Query::new().with_types(vec!["tool/call".into()]);
                    let call = session.read(calls).await.unwrap().pop().unwrap();
                    let id = call.entry.data["callId"].as_str().unwrap();
                    let before = checkpoints.before_call(session, id, call.time).await.unwrap();
                    moments.push(Moment { id: before.unwrap().id, files, theirs });
                }
            }
        }
        mounted.close().await;
    }
    assert!(restored_files > 30, "only {restored_files} files were restored");
}
