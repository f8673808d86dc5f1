//! What a snapshot writes, what it spares itself, and that it misses no change for that.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use dashr_testbed::{Bed, Reply, cell, eventually, fuzz, json};

use super::{manifest, manifest_path};
use crate::{bed, has};

const NOISE: &str = "import random; data = bytearray(random.Random(1).randbytes(3_000_000))";

fn chunks(bed: &Bed, session: &str) -> BTreeSet<u64> {
    let files = bed.session_dir(session).join("kernel").read_dir().unwrap().flatten();
    let chunks = files.filter(|it| it.path().extension().is_some_and(|it| it == "chunk"));
    chunks.map(|it| it.metadata().unwrap().ino()).collect()
}

/// A cell that waits until the snapshot has every cell before it.
fn at_rest(bed: &Bed, source: &str) -> Reply {
    let (sessions, reply) = (bed.home.join("sessions"), cell(source));
    Reply::from_fn(move |request| {
        let unsaved = sessions.join(request.session()).join("kernel-unsaved.json");
        eventually("the snapshot's end", || !unsaved.exists());
        reply.clone()
    })
}

#[test]
fn a_small_change_adds_one_chunk_and_sessions_share_the_rest() {
    let bed = bed();
    let [first, second] = [(); 2].map(|()| bed.run([cell(NOISE)], &[]).session().to_owned());
    let before = chunks(&bed, &first);
    assert!(before.len() > 10);
    assert_eq!(before, chunks(&bed, &second));
    bed.cells(&["data[2_000_000] ^= 1"], &["--resume", &second]);
    assert_eq!(chunks(&bed, &second).difference(&before).count(), 1);

    bed.dashr(&["session", "rm", &first]).exits(0);
    let compare = "data[2_000_000] ^= 1; data == random.Random(1).randbytes(3_000_000)";
    assert_eq!(bed.cells(&[compare], &["--resume", &second]), ["True"]);
}

#[test]
fn past_the_cap_the_oldest_turns_values_go_and_a_fork_says_so() {
    let bed = bed();
    let capped = "--set=ipython.max_history_bytes=1000000";
    let session = bed.run([cell(NOISE)], &[capped]).session().to_owned();
    bed.cells(&["data = 'small'"], &["--continue", capped]);
    assert_eq!(bed.home.join("chunks").read_dir().unwrap().count(), 0);
    let fork = bed.dashr(&["session", "fork", &session, "--at", "1"]).exits(0).stdout;
    let run = bed.run([cell("data")], &["--resume", fork.trim()]);
    has(&run.steps()[0].conversation(), &["so these are from after it"]);
}

#[test]
fn an_idle_cell_pickles_nothing() {
    let bed = bed();
    let define = "
        class Counted:
            def __reduce__(self):
                print('.', end='', file=open('pickled', 'a'), flush=True)
                return int, ()
        counted, rows = Counted(), [1]
    ";
    let idle = ["1", "size = len(rows)", "print((await bash('true'))['exitCode'], size + 1)"];
    let cells = [cell(define)].into_iter().chain(idle.map(|it| at_rest(&bed, it)));
    let run = bed.run(cells.chain([at_rest(&bed, "open('pickled').read()")]), &[]);
    assert_eq!(run.results()[4], "'.'");
    assert_eq!(bed.cells(&["size"], &["--continue"]), ["1"]);
}

#[test]
fn no_road_to_a_value_is_missed() {
    // Each has its own list of 3,000 lists, which `V` stands for, and must change its first item.
    let roads = [
        ("", "V[0].append(1)"),
        ("V_part = V[0]", "V_part.append(1)"),
        ("V_holder = {'in': V}", "V_holder['in'][0].append(1)"),
        ("V_method = V[0].append", "V_method(1)"),
        ("def V_change(): V[0].append(1)", "V_change()"),
        ("V_steps = (V[0].append(1) for _ in 'a')", "next(V_steps)"),
        ("import json; json.V_kept = V", "json.V_kept[0].append(1)"),
        ("", "%time V[0].append(1)"),
        // Once this has run, no value counts as sealed.
        ("", "globals()['V'[:1] + 'V'[1:]][0].append(1)"),
    ];
    let bed = bed();
    let named = |source: &str, index: usize| source.replace('V', &format!("rows{index}"));
    let prepare = |(index, (before, _)): (usize, &(&str, &str))| {
        named(&format!("V = [[n] for n in range(3000)]\n{before}\n"), index)
    };
    let mut cells = vec![cell(&roads.iter().enumerate().map(prepare).collect::<String>())];
    let (sessions, mut checked) = (bed.home.join("sessions"), Vec::new());
    for (index, (_, change)) in roads.iter().enumerate() {
        cells.push(at_rest(&bed, &named(change, index)));
        // What is saved just after the change is what a crash would leave.
        let copy = format!("cp {}/*/kernel/manifest.json after{index}.json", sessions.display());
        cells.push(at_rest(&bed, &format!("await bash({copy:?}); None")));
        checked.push(named("V[0]", index));
    }
    let run = bed.run(cells, &[]);
    let content = |manifest: &dashr_testbed::Value, index: usize| {
        let mut variables = manifest["variables"].as_array().unwrap().iter();
        variables.find(|it| it["name"] == named("V", index)).unwrap()["content"].clone()
    };
    let last = manifest(&bed, run.session());
    for (index, road) in roads.iter().enumerate() {
        let then = serde_json::from_str(&bed.read(format!("after{index}.json"))).unwrap();
        assert_eq!(content(&then, index), content(&last, index), "{road:?}");
    }
    let all = format!("[{}] == [[0, 1]] * {}", checked.join(", "), roads.len());
    assert_eq!(bed.cells(&[&all], &["--continue"]), ["True"]);
}

#[test]
fn a_snapshot_of_the_first_format_opens_and_is_carried_on() {
    let bed = bed();
    let session = bed.run([cell("1")], &[]).session().to_owned();
    let folder = bed.session_dir(&session).join("kernel");
    std::fs::remove_dir_all(&folder).unwrap();
    bed.write(folder.join("0123abcd.pickle"), b"\x80\x05]\x94(K\x01K\x02e.");
    let variables = json!([
        { "name": "rows", "kind": "list", "content": { "file": "0123abcd.pickle" } },
        { "name": "same", "kind": "list", "content": { "alias": "rows" } },
        { "name": "count", "kind": "int", "content": { "inline": "gAVLKi4=" } },
    ]);
    let old = json!({ "version": 1, "cwd": null, "path": [], "variables": variables });
    bed.write(manifest_path(&bed, &session), old.to_string());
    assert_eq!(bed.cells(&["rows.append(count); same"], &["--continue"]), ["[1, 2, 42]"]);
    let fork = bed.dashr(&["session", "fork", &session, "--at", "1"]).exits(0).stdout;
    assert_eq!(bed.cells(&["same"], &["--resume", fork.trim()]), ["[1, 2]"]);
}

#[test]
fn a_fork_at_any_turn_has_the_hashes_of_that_turn() {
    const HASHES: &str = "print(hashlib.sha256(repr([a, b, c]).encode()).hexdigest())";
    let changes = [
        "a[K % len(a)] ^= 1",
        "a = a[K % 100:]",
        "b.append({'n': K})",
        "b[K % len(b)]['n'] = -K",
        "b = b[::-1]",
        "c = K",
        "c += 1",
        "K",
    ];
    for (seed, mut random) in fuzz::seeds(1) {
        let bed = bed();
        let start =
            "import hashlib; a, b, c = bytearray(600_000), [{'n': n} for n in range(9000)], 0";
        let first = bed.run([cell(start), cell(HASHES)], &[]);
        let (session, mut hashes) = (first.session(), vec![first.results().remove(1)]);
        for _ in 0..3 {
            let mut change = || {
                let number = random.u32(..1_000_000).to_string();
                cell(&random.choice(changes).unwrap().replace('K', &number))
            };
            let cells = [change(), change(), change(), cell(HASHES)];
            hashes.push(bed.run(cells, &["--resume", session]).results().remove(3));
        }
        for (index, hash) in hashes.iter().enumerate() {
            let turn = (index + 1).to_string();
            let fork = bed.dashr(&["session", "fork", session, "--at", &turn]).exits(0).stdout;
            let found = bed.cells(&[HASHES], &["--resume", fork.trim()]).remove(0);
            assert_eq!(found, *hash, "seed {seed}, turn {turn}");
        }
    }
}
