//! What checkpoints and forks cost.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use dashr_testbed::{Bed, DONE, Reply, Run, call, json, say, script};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use super::models::corpus::{Corpus, Language};
use super::{Benchmark, Figure, Setup, configure, gaps, median};

pub const ALL: &[Benchmark] = &[
    ("state-second-session", second_session),
    ("state-huge-repository", huge_repository),
    ("state-forks", forks),
];

fn write(path: &str, content: &str) -> Reply {
    call("write", json!({ "file_path": path, "content": content }))
}

/// However long it takes.
fn run(bed: &Bed, replies: Vec<Reply>) -> Run {
    bed.start(script(replies.into_iter().chain([say(DONE)])), &[]).wait_for_ever().exits(0)
}

/// The bytes below a folder. A file with several names counts once.
fn stored(folder: &Path) -> Result<f64> {
    let (mut sizes, mut pending) = (HashMap::new(), vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder)? {
            match entry.and_then(|it| Ok((it.metadata()?, it.path())))? {
                (found, path) if found.is_dir() => pending.push(path),
                (found, _) => drop(sizes.insert(found.ino(), found.len())),
            }
        }
    }
    Ok(sizes.values().sum::<u64>() as f64)
}

/// The seconds of CPU that all our ended commands have taken.
fn cpu() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

fn second_session(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, files, mut corpus) = (setup.bed(), setup.size(7_500), Corpus::new());
    configure(&bed, "standard", "checkpoints", json!({}));
    for number in 0..files {
        bed.write(
            format!("package_{}/{number}.py", number / 15),
            corpus.text(Language::Code, 2_500),
        );
    }
    let session = |name: &str| {
        let before = (stored(&bed.home)?, cpu()?);
        run(&bed, vec![write(name, "new")]);
        anyhow::Ok((stored(&bed.home)? - before.0, cpu()? - before.1))
    };
    let (first, second) = (session("one.txt")?, session("two.txt")?);
    fs::remove_dir_all(bed.work.join("package_0"))?;
    let diff = bed.dashr(&["run", "--continue", "/diff"]).exits(0);
    ensure!(
        (diff.stdout + &diff.stderr).contains("package_0/0.py (deleted"),
        "a file is not stored"
    );
    Ok(vec![
        Figure::new(format!("a first session on {} MB: disk", files / 100), first.0 / 1e6, "MB"),
        Figure::new("its CPU", first.1, "s"),
        Figure::new("a second session against that: disk", 100.0 * second.0 / first.0, "%")
            .at_most(1.0),
        Figure::new("its CPU", 100.0 * second.1 / first.1, "%").at_most(10.0),
    ])
}

/// A background session has somebody to ask, so each of its calls gets a checkpoint.
fn huge_repository(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, files) = (setup.bed(), setup.size(500_000));
    configure(&bed, "standard", "checkpoints", json!({ "max_files": 2 * files + 100 }));
    let steps = || {
        bed.model.forget();
        let writes = (0..20).map(|it| write(&format!("0/0/new-{it}"), "new"));
        let id = bed.detach(writes.chain([say(DONE)]), &[]);
        bed.spawn(&mut bed.command(&["wait", &id])).wait_for_ever().exits(0);
        let requests = bed.model.requests();
        let gaps = gaps(&requests.iter().map(|it| &**it).collect::<Vec<_>>());
        bed.dashr(&["stop", &id]);
        (id, gaps[0], median(gaps))
    };
    let (_, _, in_empty) = steps();
    fs::remove_dir_all(bed.work.join("0"))?;
    for number in 0..files {
        bed.write(
            format!("{}/{}/{number}.py", number / 5_000, number / 50),
            format!("n = {number}\n"),
        );
    }
    File::create(bed.work.join("survey.bin"))?
        .set_len(setup.size(3_000_000_000).max(1 << 29) as u64)?;
    let (id, first, step) = steps();
    let command = |text: &str| -> Duration {
        bed.spawn(&mut bed.command(&["run", "--resume", &id, text]))
            .wait_for_ever()
            .exits(0)
            .elapsed
    };
    let undo = command("/undo");
    ensure!(bed.exists("0/0/new-18") && !bed.exists("0/0/new-19"), "/undo did not undo one call");
    command("/rewind 1 files");
    ensure!(!bed.exists("0/0/new-0") && bed.exists("survey.bin"), "/rewind did not rewind");
    Ok(vec![
        Figure::time(format!("the first checkpoint of {files} files and a huge one"), first),
        Figure::time("a step that writes a file there, with its checkpoint", step),
        Figure::new("that against a step in an empty folder", step.div_duration_f64(in_empty), "×"),
        Figure::time("resuming, and /undo", undo),
    ])
}

fn forks(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, steps) = (setup.bed(), setup.size(2_000));
    configure(&bed, "standard", "compaction", json!({ "recency_window_tokens": 32_000 }));
    let mut corpus = Corpus::new();
    for step in 0..steps {
        bed.write(format!("../pages/{step}"), corpus.text(Language::English, 500));
    }
    let next = AtomicUsize::new(0);
    bed.model.play(Arc::new(move |request| {
        if request.purpose() != "agent" || request.session().contains('.') {
            return say(DONE);
        }
        match next.fetch_add(1, Ordering::SeqCst) {
            step if step >= steps => say(DONE),
            step if step % 40 == 39 => {
                let prompt = format!("Check step {step}.");
                call("subagent_fork", json!({ "prompt": prompt, "run_in_background": false }))
            }
            step => call("read", json!({ "file_path": format!("../pages/{step}") })),
        }
    }));
    let mut running = bed.spawn(bed.run_command(&["--quiet"]).arg("Read the pages."));
    while !running.has_ended() {
        bed.model.forget();
        std::thread::sleep(Duration::from_millis(100));
    }
    let listed = bed.dashr(&["session", "list", "--json"]).exits(0).json();
    let id = listed[0]["id"].as_str().unwrap_or_default();
    ensure!(bed.session_dir(&format!("{id}.{}", steps / 40)).exists(), "{}", running.stderr());
    let log = bed.session_dir(id).join("session.jsonl").metadata()?.len() as f64;
    let of_forks = stored(&bed.home.join("sessions"))? - stored(&bed.session_dir(id))?;
    let name = format!("a log of {steps} steps and its {} forks, against the log", steps / 40);
    Ok(vec![
        Figure::new(name, (log + of_forks) / log, "×").at_most(2.0),
        Figure::new("that log", log / 1e6, "MB"),
    ])
}
