//! `cargo xtask bench --peers`: DASHR beside pi, dsh and Codex, against one instant model.
//!
//! The task installs what it needs, and then runs itself again in namespaces of its own, where
//! loopback is the only network and no process can outlive it.

mod chart;
mod contender;
mod install;
mod report;
mod workload;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use self::contender::Contender;
use self::install::Peers;
use self::report::{Measure, Samples};
use self::workload::Workload;
use super::Setup;
use crate::project;

#[derive(clap::Args)]
#[group(id = "peer-args")]
pub struct Args {
    /// Instead, measure pinned pi, dsh and Codex beside DASHR
    #[arg(long, conflicts_with = "filters")]
    pub peers: bool,
    /// How many times each contender does each job
    #[arg(long, value_name = "N", default_value = "5", requires = "peers")]
    runs: NonZeroUsize,
    /// Where the peers are kept, about 1 GB [default: dashr-peers in your cache folder]
    #[arg(long, value_name = "DIR", requires = "peers")]
    install_in: Option<PathBuf>,
    /// Also draw the ratios here, as SVG
    #[arg(long, value_name = "FILE", requires = "peers")]
    chart: Option<PathBuf>,
    /// Says that this is the run inside the namespaces, and where the Python environment is
    #[arg(long, value_name = "CACHE", hide = true)]
    isolated: Option<PathBuf>,
}

pub fn run(args: &Args, setup: &Setup, json: Option<&Path>) -> Result<()> {
    let default = || Some(dirs::cache_dir()?.join("dashr-peers"));
    let folder = args.install_in.clone().or_else(default).context("pass --install-in DIR")?;
    let peers = Peers::at(std::path::absolute(folder)?);
    match &args.isolated {
        None => isolate(args, setup, &peers, json),
        Some(cache) => {
            let verdicts = measure(args.runs.get(), setup, &peers, cache)?.report(json)?;
            let draw = |path| std::fs::write(path, chart::draw(&verdicts));
            Ok(args.chart.iter().try_for_each(draw)?)
        }
    }
}

fn isolate(args: &Args, setup: &Setup, peers: &Peers, json: Option<&Path>) -> Result<()> {
    peers.install()?;
    // A new one, so that its size is that of today's packages alone.
    let cache = tempfile::tempdir_in(&peers.folder)?;
    eprintln!("building DASHR's Python environment");
    let mut bed = setup.bed();
    bed.env.insert("DASHR_CACHE".into(), cache.path().display().to_string());
    bed.dashr(&["setup"]).exits(0);

    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    // The shell stays, because process 1 would not heed Ctrl-C.
    unshare.args(["sh", "-c", r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && "$@"; exit $?"#]);
    unshare.arg("sh").arg(std::env::current_exe()?).args(["bench", "--peers"]);
    unshare.args([format!("--runs={}", args.runs), format!("--scale={}", setup.scale)]);
    unshare.arg("--dashr").arg(&setup.binary).arg("--install-in").arg(&peers.folder);
    unshare.arg("--isolated").arg(cache.path());
    for (flag, path) in [("--json", json), ("--chart", args.chart.as_deref())] {
        unshare.args(path.into_iter().flat_map(|path| [Path::new(flag), path]));
    }
    project::run(&mut unshare).context("measuring, which needs user namespaces and iproute2")
}

fn measure(runs: usize, setup: &Setup, peers: &Peers, cache: &Path) -> Result<Samples> {
    // What a contender leaves running stays among our descendants, to be counted and ended.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let mut samples = Samples::new(runs, setup.scale);
    samples.add(Measure::Size, Contender::Rlm, install::megabytes(&[&setup.binary, cache])?);
    for peer in [Contender::Pi, Contender::Dsh, Contender::Codex] {
        samples.add(Measure::Size, peer, install::megabytes(&[&peers.modules(peer)])?);
    }
    let perform = |workload: Workload, contender: Contender| {
        let mut bed = setup.bed();
        bed.env.insert("DASHR_CACHE".into(), cache.display().to_string());
        let figures = workload.perform(contender, bed, peers);
        figures.with_context(|| format!("{workload:?} with {}", contender.name()))
    };
    eprintln!("warming the page cache");
    for contender in Contender::ALL {
        perform(Workload::Steps(2), contender)?;
    }
    for run in 0..runs {
        eprintln!("run {} of {runs}", run + 1);
        for workload in Workload::all(setup) {
            // Each takes its turn at going first.
            let contenders = workload.contenders();
            for &contender in contenders.iter().cycle().skip(run).take(contenders.len()) {
                for (measure, value) in perform(workload, contender)? {
                    samples.add(measure, contender, value);
                }
            }
        }
    }
    Ok(samples)
}
