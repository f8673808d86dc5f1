//! Trials that kill a launcher while it saves, restores, merges or deletes state.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dashr_testbed::{Bed, DONE, Running, Signal, cell, say, script, team};
use fastrand::Rng;

use super::audit;
use super::fault::Fault;

const FILES: u64 = 40;
/// It leaves the workspace's data only in a checkpoint and a variable, and is long enough for forks
/// to share the log.
const FIRST_CELL: &str = "
import pathlib, random, shutil
made = lambda n: random.Random(n).randbytes(1_500_000)
count, blob = 0, made(0)
shutil.rmtree('data')
print('lorem ' * 7000)";
const NEXT_CELL: &str = "
count += 1
blob = made(count)
_ = pathlib.Path(f'out-{count % 3}').write_bytes(blob)";
const LOOK: &str = "print(count, blob == made(count))";

pub fn trial(fault: Fault) -> Option<fn(&Bed, &mut Rng) -> Result<()>> {
    Some(match fault {
        Fault::KillSaving => saving,
        Fault::KillRewind => rewinding,
        Fault::KillPrune => pruning,
        Fault::KillBranch => branching,
        _ => return None,
    })
}

fn saving(bed: &Bed, random: &mut Rng) -> Result<()> {
    let id = first_turn(bed);
    let replies = (0..6).map(|_| cell(NEXT_CELL)).chain([say(DONE)]);
    let (running, step) = (bed.start(script(replies), &["--resume", &id]), random.usize(1..=7));
    kill(running, random, |it| it.requests().len() >= step)?;
    let seen = bed.cells(&[LOOK], &["--resume", &id]).remove(0);
    ensure!(seen.ends_with(" True"), "the variables are of no one moment: {seen}");
    let copy = bed.dashr(&["session", "fork", &id, "--at", "1"]).exits(0).stdout;
    is_whole(bed, copy.trim())
}

fn rewinding(bed: &Bed, random: &mut Rng) -> Result<()> {
    let id = first_turn(bed);
    let rewind = bed.spawn(&mut bed.command(&["run", "--resume", &id, "/rewind 1 files"]));
    let has_begun = random.u8(..4) > 0;
    kill(rewind, random, |_| !has_begun || bed.exists("data"))?;
    for number in 0..FILES {
        let found = fs::read(bed.work.join(format!("data/{number}"))).ok();
        ensure!(found.is_none_or(|it| it == content(number)), "data/{number} is torn");
    }
    is_whole(bed, &id)
}

fn pruning(bed: &Bed, random: &mut Rng) -> Result<()> {
    let original = first_turn(bed);
    let fork = || bed.dashr(&["session", "fork", &original]).exits(0).stdout.trim().to_owned();
    let (kept, mut old) = (fork(), Vec::from_iter((0..4).map(|_| fork())));
    // This gives the old sessions pieces, variables and a child that only they use.
    let child = format!("{NEXT_CELL}\nawait rlm('fork', 'ROLE=kid', run_in_background=False)");
    let roles = team([("root", vec![cell(&child), say(DONE)]), ("kid", vec![say(DONE)])]);
    bed.start(roles, &["--resume", &original]).wait().exits(0);
    bed.dashr(&["session", "search", "lorem"]).exits(0);
    old.push(original);
    for id in &old {
        let log = fs::File::open(bed.session_dir(id).join("session.jsonl"))?;
        log.set_modified(std::time::UNIX_EPOCH)?;
    }
    let prune = |age| bed.command(&["session", "prune", "--older-than", age]);
    let removals = random.usize(..=old.len());
    let has_come_far = |it: &Running| it.stdout().lines().count() >= removals;
    kill(bed.spawn(&mut prune("30d")), random, has_come_far)?;

    let listed = bed.dashr(&["session", "list", "--json"]).exits(0).json();
    for id in listed.as_array().into_iter().flatten().filter_map(|it| it["id"].as_str()) {
        ensure!(
            bed.dashr(&["session", "show", id]).exits(0).stdout.contains("lorem"),
            "{id} lost its past"
        );
    }
    bed.spawn(&mut prune("30d")).wait().exits(0);
    let found = bed.dashr(&["session", "search", "lorem lorem"]).exits(0).stdout;
    ensure!(!found.is_empty() && found.lines().all(|it| it.starts_with(&kept)), "found: {found}");
    is_whole(bed, &kept)?;
    bed.spawn(&mut prune("0d")).wait().exits(0);
    let left = bed.spawn(bed.program("find").arg(&bed.home).args(["-type", "f", "-size", "+100k"]));
    let left = left.wait().stdout;
    ensure!(
        left.is_empty() && fs::read_dir(bed.home.join("sessions"))?.count() == 0,
        "left: {left}"
    );
    Ok(())
}

fn branching(bed: &Bed, random: &mut Rng) -> Result<()> {
    let state = || Vec::from_iter((0..FILES).map(|it| bed.read(format!("{it}.txt"))));
    (0..FILES).for_each(|number| drop(bed.write(format!("{number}.txt"), "parent")));
    let work = format!(
        "for n in range({FILES}): _ = __import__('pathlib').Path(f'{{n}}.txt').write_text('child')"
    );
    let branch = "kid = await rlm('fork', 'ROLE=kid', isolate=True, run_in_background=False)";
    let roles =
        || team([("root", vec![cell(branch), say(DONE)]), ("kid", vec![cell(&work), say(DONE)])]);
    let step = random.usize(1..=3);
    kill(bed.start(roles(), &[]), random, |it| it.requests().len() >= step)?;
    let id = bed.start(roles(), &[]).wait().exits(0).session().to_owned();
    ensure!(
        state().iter().all(|it| it == "parent"),
        "a write that was not merged reached the parent"
    );

    let merge =
        "open('begun', 'w').close()\nprint((await agent_merge(kid['subagentId']))['conflicts'])";
    let merging = bed.start(script([cell(merge), say(DONE)]), &["--resume", &id]);
    let has_written = random.bool();
    kill(merging, random, |_| {
        if has_written { bed.read("0.txt") != "parent" } else { bed.exists("begun") }
    })?;
    ensure!(state().iter().all(|it| it == "parent" || it == "child"), "the merge tore a file");
    let said = bed.cells(&[merge], &["--resume", &id]);
    ensure!(state().iter().all(|it| it == "child"), "a second merge did not finish it: {said:?}");
    Ok(())
}

fn content(number: u64) -> Vec<u8> {
    let mut bytes = vec![0; if number.is_multiple_of(10) { 600_000 } else { 5_000 }];
    Rng::with_seed(number).fill(&mut bytes);
    bytes
}

fn first_turn(bed: &Bed) -> String {
    (0..FILES).for_each(|number| drop(bed.write(format!("data/{number}"), content(number))));
    bed.run([cell(FIRST_CELL)], &[]).session().to_owned()
}

/// A session that ends with the first turn has its variables, and can bring its files back.
fn is_whole(bed: &Bed, id: &str) -> Result<()> {
    let seen = bed.cells(&[LOOK], &["--resume", id]).remove(0);
    ensure!(seen.ends_with("0 True"), "the first turn's variables are lost: {seen}");
    bed.dashr(&["run", "--resume", id, "/rewind 1 files"]).exits(0);
    for number in 0..FILES {
        let found = fs::read(bed.work.join(format!("data/{number}"))).ok();
        ensure!(found == Some(content(number)), "data/{number} did not come back");
    }
    ensure!(fs::read_dir(bed.work.join("data"))?.count() as u64 == FILES, "data/ has a stray file");
    Ok(())
}

/// Kills a launcher from 50 microseconds to 0.2 s after something has happened, if it still runs.
fn kill(
    mut running: Running,
    random: &mut Rng,
    has_happened: impl Fn(&Running) -> bool,
) -> Result<()> {
    let started = Instant::now();
    while !running.has_ended() && !has_happened(&running) {
        ensure!(started.elapsed().as_secs() < 180, "the moment never came: {}", running.stderr());
        std::thread::sleep(Duration::from_micros(300));
    }
    std::thread::sleep(Duration::from_micros(50).mul_f64(2_f64.powf(12.0 * random.f64())));
    if !running.has_ended() {
        running.signal(Signal::SIGKILL);
    }
    running.wait();
    audit::no_process_is_left()
}
