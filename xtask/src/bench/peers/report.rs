//! The samples, the goals that they are held to, and both as tables and as JSON.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::contender::Contender::{self, Codex, Dsh, DshCode, Pi, Rlm, Standard};
use super::install;
use crate::bench::median;

const PEERS: &[Contender] = &[Pi, Dsh, DshCode, Codex];

/// A name, what is measured, of which DASHR, against the best of which peers, and the most that
/// their ratio should be.
type Goal = (&'static str, Measure, Contender, &'static [Contender], f64);

const GOALS: [Goal; 12] = [
    ("start to first request", Measure::FirstRequest, Rlm, &[Codex], 0.1),
    ("one reply, wall time", Measure::Wall, Rlm, &[Codex], 0.15),
    ("peak memory, no kernel", Measure::Memory, Standard, PEERS, 0.2),
    ("peak memory, with a kernel", Measure::Memory, Rlm, PEERS, 0.55),
    ("a step in standard", Measure::Step, Standard, &[Pi], 0.33),
    ("a step with a cell", Measure::Step, Rlm, &[Pi], 0.5),
    ("a step with a sandboxed command", Measure::Command, Standard, &[Pi], 0.5),
    ("1,000 tool calls in one program", Measure::Calls, Rlm, &[DshCode], 0.1),
    ("8 subagents in standard", Measure::Children, Standard, &[Dsh, DshCode], 0.1),
    ("8 subagents, each with a kernel", Measure::Children, Rlm, &[Dsh, DshCode], 0.25),
    ("first request, bytes", Measure::RequestBytes, Rlm, &[Pi], 1.0),
    ("installed size", Measure::Size, Rlm, &[Pi], 0.7),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    FirstRequest,
    Wall,
    Memory,
    Step,
    Command,
    Calls,
    Children,
    RequestBytes,
    Size,
}

pub struct Samples {
    runs: usize,
    scale: f64,
    values: BTreeMap<Measure, BTreeMap<Contender, Vec<f64>>>,
}

#[derive(Serialize)]
struct Summary<'a> {
    figure: &'static str,
    contender: &'static str,
    median: f64,
    min: f64,
    max: f64,
    samples: &'a [f64],
}

#[derive(Serialize)]
pub struct Verdict {
    pub figure: &'static str,
    contender: &'static str,
    value: f64,
    pub peer: &'static str,
    peer_value: f64,
    pub ratio: f64,
    pub goal: f64,
    pub met: bool,
}

impl Measure {
    fn name(self) -> &'static str {
        match self {
            Self::FirstRequest => "start to first request, ms",
            Self::Wall => "one reply, wall time, ms",
            Self::Memory => "peak PSS of the process tree, MB",
            Self::Step => "a step that reads a file, ms",
            Self::Command => "a step that runs `cat`, ms",
            Self::Calls => "1,000 tool calls in one program, ms",
            Self::Children => "8 subagents that each read a file, ms",
            Self::RequestBytes => "first request, bytes",
            Self::Size => "installed size without Node or Python itself, MB",
        }
    }
}

impl Samples {
    pub fn new(runs: usize, scale: f64) -> Self {
        Self { runs, scale, values: BTreeMap::new() }
    }

    pub fn add(&mut self, measure: Measure, contender: Contender, value: f64) {
        self.values.entry(measure).or_default().entry(contender).or_default().push(value);
    }

    pub fn report(&self, json: Option<&Path>) -> Result<Vec<Verdict>> {
        let verdicts = GOALS.map(|goal| self.judge(goal).context("a goal was not measured"));
        let verdicts = verdicts.into_iter().collect::<Result<Vec<_>>>()?;
        self.print_figures();
        println!("\n| figure | against | ratio | goal |\n|---|---|---|---|");
        for Verdict { figure, peer, ratio, goal, met, .. } in &verdicts {
            let missed = if *met { "" } else { " **missed**" };
            println!("| {figure} | {peer} | {ratio:.3}{missed} | {goal} |");
        }
        let Some(path) = json else { return Ok(verdicts) };
        let figures = self.values.keys().flat_map(|measure| {
            Contender::ALL.into_iter().filter_map(|contender| self.summary(*measure, contender))
        });
        let versions = json!({
            "node": install::NODE, "pi": install::PI, "dsh": install::DSH, "codex": install::CODEX,
        });
        let all = json!({
            "runs": self.runs,
            "scale": self.scale,
            "versions": versions,
            "figures": figures.collect::<Vec<_>>(),
            "goals": verdicts,
        });
        std::fs::write(path, serde_json::to_string_pretty(&all)?)?;
        Ok(verdicts)
    }

    fn print_figures(&self) {
        use install::{CODEX, DSH, NODE, PI};
        println!("pi {PI}, dsh {DSH} and Codex {CODEX}, on Node {NODE}.");
        println!("Each figure is the median, and the range, of {} run(s).", self.runs);
        if self.scale != 1.0 {
            println!("The numbers of steps, calls and subagents are multiplied by {}.", self.scale);
        }
        println!("\n| figure | {} |", Contender::ALL.map(Contender::name).join(" | "));
        println!("|---|{}", "---|".repeat(Contender::ALL.len()));
        for &measure in self.values.keys() {
            let cells = Contender::ALL.map(|contender| {
                self.summary(measure, contender).map(|it| it.cell()).unwrap_or_default()
            });
            println!("| {} | {} |", measure.name(), cells.join(" | "));
        }
    }

    fn summary(&self, measure: Measure, contender: Contender) -> Option<Summary<'_>> {
        let samples = self.values.get(&measure)?.get(&contender)?;
        Some(Summary {
            figure: measure.name(),
            contender: contender.name(),
            median: median(samples.iter().copied()),
            min: samples.iter().copied().reduce(f64::min)?,
            max: samples.iter().copied().reduce(f64::max)?,
            samples,
        })
    }

    fn judge(&self, (figure, measure, contender, peers, goal): Goal) -> Option<Verdict> {
        let ours = self.summary(measure, contender)?;
        let peers = peers.iter().filter_map(|peer| self.summary(measure, *peer));
        let best = peers.min_by(|a, b| a.median.total_cmp(&b.median))?;
        let ratio = ours.median / best.median;
        Some(Verdict {
            figure,
            contender: ours.contender,
            value: ours.median,
            peer: best.contender,
            peer_value: best.median,
            ratio,
            goal,
            met: ratio <= goal,
        })
    }
}

impl Summary<'_> {
    fn cell(&self) -> String {
        let Self { median, min, max, .. } = self;
        let decimals = (2.0 - median.log10().floor()).clamp(0.0, 2.0) as usize;
        let range = format!(" ({min:.decimals$}–{max:.decimals$})");
        format!("{median:.decimals$}{}", if min < max { &range } else { "" })
    }
}
