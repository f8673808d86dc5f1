//! What presets, plugin libraries and the matrix cost.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dashr_testbed::Bed;

use super::{Benchmark, Figure, Setup, median};
use crate::compat::{build_libraries, library_of};
use crate::project::root;

pub const ALL: &[Benchmark] = &[("preset", preset), ("library", library), ("matrix", matrix)];

fn preset(setup: &Setup) -> Result<Vec<Figure>> {
    let time = timed(setup, "rlm", &mut setup.bed(), &["planned", "mounted"])?;
    Ok(vec![Figure::time("resolve and mount the default preset", time).at_most(5.0)])
}

fn library(setup: &Setup) -> Result<Vec<Figure>> {
    let built = build_libraries(root(), &["--release", "--lib", "--examples"])?;
    let library = library_of(&built, "fixtures/echo")?;
    let mut bed = setup.bed();
    bed.dashr(&["plugin", "add", &library.display().to_string()]).exits(0);
    bed.write("echo.yml", "extends: rlm\nplugins: [{id: echo}]\n");
    let without = timed(setup, "rlm", &mut bed, &["planned", "mounted"])?;
    let with = timed(setup, "./echo.yml", &mut bed, &["planned", "mounted"])?;
    let hash = timed(setup, "./echo.yml", &mut bed, &["hashed"])?;
    let [linked, loaded] = calls(&library, setup.size(5000))?;
    Ok(vec![
        Figure::time("each plugin library, less its hash", with.saturating_sub(without + hash))
            .at_most(5.0),
        Figure::time(
            format!("the hash of a {} KB library", library.metadata()?.len() / 1000),
            hash,
        ),
        Figure::new("a call into a library's tool, over a linked one", loaded - linked, "µs")
            .at_most(100.0),
    ])
}

fn matrix(_: &Setup) -> Result<Vec<Figure>> {
    let run = || {
        let output = std::process::Command::new(std::env::current_exe()?).arg("compat").output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        Ok(())
    };
    run().context("warming the builds")?;
    let started = Instant::now();
    run()?;
    Ok(vec![
        Figure::new("the matrix, with warm builds", started.elapsed().as_secs_f64(), "s")
            .at_most(120.0),
    ])
}

/// The median, over fresh processes, of the time that the launcher logs for these stages together.
fn timed(setup: &Setup, preset: &str, bed: &mut Bed, stages: &[&str]) -> Result<Duration> {
    bed.env.insert("DASHR_LOG".into(), "dashr_distro=debug".into());
    let sample = |_| {
        let mut prompt = bed.command(&["prompt", "--preset", preset]);
        let log = bed.spawn(prompt.args(bed.model_flags())).wait().exits(0).stderr;
        let micros = |stage: &&str| {
            let after = log.split_once(&format!("{stage} in "))?.1;
            after.split(' ').next()?.parse::<u64>().ok()
        };
        let total: Option<u64> = stages.iter().map(micros).sum();
        total
            .map(Duration::from_micros)
            .with_context(|| format!("no time for {stages:?} in:\n{log}"))
    };
    Ok(median((0..setup.size(31)).map(sample).collect::<Result<Vec<_>>>()?))
}

fn calls(library: &Path, count: usize) -> Result<[f64; 2]> {
    let mut calls = std::process::Command::new(library.with_file_name("examples/calls"));
    let output = calls.arg(library).arg(count.to_string()).output()?;
    let medians: Vec<f64> =
        String::from_utf8(output.stdout)?.lines().flat_map(str::parse).collect();
    medians.try_into().ok().with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}
