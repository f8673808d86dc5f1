//! The jobs. Each runs on a new scratch machine, and is checked by what reached the model.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Bed, Reply, Request, Run, Scenario, Signal, descendants, say, script};
use nix::sys::signal::kill;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::contender::Contender::{self, Codex, Dsh, DshCode, Pi, Rlm, Standard};
use super::install::Peers;
use super::report::Measure;
use crate::bench::{Setup, gaps, median, memory};
use crate::project;

const PROMPT: &str = "Please do the whole task.";
const CHILD_PROMPT: &str = "Please report on part ";
const ANSWER: &str = "All of it is done.";
/// How long the model thinks while memory is sampled, so that even the quickest run is seen.
const HOLD: Duration = Duration::from_millis(300);
const SAMPLING: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    /// One request and its answer.
    Reply,
    /// One read. It is a job of its own, because sampling would slow the others.
    Memory,
    /// This many steps, each of which reads another file.
    Steps(usize),
    /// The same, by a command.
    Commands(usize),
    /// This many reads in one program.
    Calls(usize),
    /// This many children at once, each of which reads a file.
    Children(usize),
}

impl Workload {
    pub fn all(setup: &Setup) -> [Self; 6] {
        let [steps, commands, calls, children] = [200, 50, 1000, 8].map(|it| setup.size(it));
        let (steps, commands) = (Self::Steps(steps.max(2)), Self::Commands(commands.max(2)));
        [Self::Reply, Self::Memory, steps, commands, Self::Calls(calls), Self::Children(children)]
    }

    pub fn contenders(self) -> &'static [Contender] {
        match self {
            Self::Reply | Self::Memory => &Contender::ALL,
            Self::Steps(_) => &[Rlm, Standard, Pi, Dsh],
            Self::Commands(_) => &[Standard, Pi, Dsh, Codex],
            Self::Calls(_) => &[Rlm, DshCode],
            Self::Children(_) => &[Rlm, Standard, Dsh, DshCode],
        }
    }

    pub fn perform(
        self,
        contender: Contender,
        mut bed: Bed,
        peers: &Peers,
    ) -> Result<Vec<(Measure, f64)>> {
        for number in 0..self.files() {
            bed.write(file(number), secret(number) + "\n");
        }
        project::run(bed.program("git").args(["init", "--quiet"]))?;
        bed.model.play(self.scenario(contender));
        let mut command = contender.command(&mut bed, peers);
        let mut running = bed.spawn(command.arg(PROMPT));
        let mut peak = 0.0_f64;
        while matches!(self, Self::Memory) && !running.has_ended() {
            ensure!(running.started.elapsed() < 200 * HOLD, "it hangs: {}", running.stderr());
            let tree = descendants(std::process::id());
            peak = peak.max(tree.into_iter().map(|pid| memory(pid, "Pss")).sum());
            sleep(SAMPLING);
        }
        let run = running.wait();
        end_leftovers();

        let requests = run.requests.iter().map(|request| &**request);
        let steps: Vec<_> = requests.filter(|it| is_step(it) && it.raw.contains(PROMPT)).collect();
        self.check(contender, &run, &steps)?;
        let (gaps, milliseconds) = (gaps(&steps), |time: Duration| time.as_secs_f64() * 1e3);
        Ok(match self {
            Self::Reply => vec![
                (Measure::FirstRequest, milliseconds(steps[0].arrived - run.started)),
                (Measure::Wall, milliseconds(run.elapsed)),
                (Measure::RequestBytes, steps[0].raw.len() as f64),
            ],
            Self::Memory => vec![(Measure::Memory, peak)],
            Self::Steps(_) => vec![(Measure::Step, milliseconds(median(gaps[1..].to_vec())))],
            Self::Commands(_) => vec![(Measure::Command, milliseconds(median(gaps[1..].to_vec())))],
            Self::Calls(_) => vec![(Measure::Calls, milliseconds(gaps[1]))],
            Self::Children(_) => vec![(Measure::Children, milliseconds(gaps[1]))],
        })
    }

    fn files(self) -> usize {
        match self {
            Self::Reply => 0,
            Self::Memory | Self::Calls(_) => 1,
            Self::Steps(count) | Self::Commands(count) => count,
            Self::Children(count) => count + 1,
        }
    }

    /// What the root's model asks for. A job's first read starts the kernel or the worker, if the
    /// contender has one, and its time is not counted.
    fn calls(self, contender: Contender) -> Vec<Reply> {
        let read = |number| contender.read(&file(number));
        match self {
            Self::Calls(count) => vec![read(0), contender.read_often(&file(0), &secret(0), count)],
            Self::Children(count) => {
                let prompts = (1..=count).map(|number| format!("{CHILD_PROMPT}{number}."));
                vec![read(0), contender.delegate(&prompts.collect::<Vec<_>>())]
            }
            Self::Commands(count) => (0..count).map(|it| contender.cat(&file(it))).collect(),
            _ => (0..self.files()).map(read).collect(),
        }
    }

    fn scenario(self, contender: Contender) -> Scenario {
        let root = script(self.calls(contender).into_iter().chain([contender.say(ANSWER)]));
        Arc::new(move |request| {
            if !is_step(request) {
                return say("A title");
            }
            if matches!(self, Self::Memory) {
                sleep(HOLD);
            }
            match part_of(request) {
                None => root(request),
                Some(part) if request.raw.contains(&secret(part)) => contender.say(&secret(part)),
                Some(part) if request.results().is_empty() => contender.read(&file(part)),
                Some(_) => contender.say("The file could not be read."),
            }
        })
    }

    /// A secret reaches the root's last request only if its file was really read.
    fn check(self, contender: Contender, run: &Run, steps: &[&Request]) -> Result<()> {
        let Run { code, stdout, stderr, .. } = run;
        let is_done = *code == Some(0) && stdout.contains(ANSWER);
        ensure!(is_done, "it gave no answer, and exited with {code:?}:\n{stdout}\n{stderr}");
        let expected = self.calls(contender).len() + 1;
        ensure!(steps.len() == expected, "it took {} steps, not {expected}", steps.len());
        let last = steps.last().context("it sent no request")?;
        let mut proofs: Vec<_> = (0..self.files()).map(secret).collect();
        if let Self::Calls(count) = self {
            proofs.push(format!("seen={count};"));
        }
        for proof in proofs {
            let results = || last.results().concat();
            ensure!(last.raw.contains(&proof), "no result has `{proof}`:\n{}\n{stderr}", results());
        }
        Ok(())
    }
}

fn file(number: usize) -> String {
    format!("file-{number}.txt")
}

fn secret(number: usize) -> String {
    format!("secret-{number}-ends")
}

/// dsh also asks for a title, with no tools.
fn is_step(request: &Request) -> bool {
    request.raw.contains(r#""tools":[{"#)
}

/// The number that a child was given, if the request is a child's.
fn part_of(request: &Request) -> Option<usize> {
    let (_, rest) =
        request.raw.split_once(CHILD_PROMPT).filter(|_| !request.raw.contains(PROMPT))?;
    rest.split_once('.')?.0.parse().ok()
}

/// Ends what a contender left running, so that it weighs on no later run.
fn end_leftovers() {
    loop {
        for pid in descendants(std::process::id()) {
            // It may have ended meanwhile.
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
        }
        if waitpid(None, None).is_err() {
            return;
        }
    }
}
