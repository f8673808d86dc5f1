//! Small tasks that a program can judge, for any model.

mod tasks;

use serde_json::Value;

use crate::{Bed, Run};
pub use tasks::TASKS;

/// One task.
pub struct Task {
    /// What a report calls it.
    pub name: &'static str,
    prompt: &'static str,
    /// Readies the workspace, and returns flags for the run. It may run the agent itself first.
    prepare: fn(&Trial) -> Vec<String>,
    is_solved: fn(&Trial, &Attempt) -> bool,
    /// A cell that solves it and prints the answer. Tests use it to check the judge.
    pub solution: &'static str,
}

/// Where a task is tried, and with what.
pub struct Trial<'a> {
    /// A fresh scratch machine.
    pub bed: &'a Bed,
    /// The preset's name.
    pub preset: &'a str,
    /// The flags that choose the model and limit the run.
    pub flags: &'a [String],
}

/// How a task went.
pub struct Score {
    /// Whether the judge accepted it.
    pub solved: bool,
    /// The replies of all agents.
    pub steps: usize,
    /// Input and output tokens.
    pub tokens: u64,
    /// In dollars, if the model's prices are known.
    pub cost: Option<f64>,
    /// Direct calls of tools that only a cell may call.
    pub masked_calls: usize,
    /// Calls of functions or tools that do not exist.
    pub invented: usize,
    /// Every event, as `--json` printed them.
    pub transcript: String,
}

struct Attempt {
    events: Vec<Value>,
    result: Value,
}

impl Task {
    /// Has the model try it.
    pub fn attempt(&self, trial: &Trial) -> Score {
        let flags = (self.prepare)(trial);
        let run = trial.run(self.prompt, &flags);
        let attempt = Attempt::of(&run);
        let results = attempt
            .of_type("tool/result")
            .filter_map(|event| event["message"]["content"][0]["text"].as_str());
        let calls = attempt.of_type("tool/call");
        Score {
            solved: attempt.result["status"] == "completed" && (self.is_solved)(trial, &attempt),
            steps: attempt.of_type("assistant/message").count(),
            tokens: attempt.tokens(),
            cost: attempt.result["cost"].as_f64(),
            masked_calls: calls
                .filter(|call| trial.preset == "rlm" && call["data"]["name"] != "ipython")
                .count(),
            invented: results.filter(|result| calls_what_does_not_exist(result)).count(),
            transcript: run.stdout,
        }
    }
}

impl Trial<'_> {
    #[track_caller]
    fn run(&self, prompt: &str, flags: &[String]) -> Run {
        let mut command = self.bed.command(&["run", "--json", "--preset", self.preset]);
        let run = self.bed.spawn(command.args(self.flags).args(flags).arg(prompt)).wait_for_ever();
        assert!(!run.stdout.is_empty(), "the run did not start: {}", run.stderr);
        run
    }
}

impl Attempt {
    fn of(run: &Run) -> Self {
        let mut events = run.events();
        Self { result: events.pop().unwrap_or_default(), events }
    }

    fn of_type<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.events.iter().filter(move |event| event["type"] == kind)
    }

    fn tokens(&self) -> u64 {
        self.result["usage"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, count)| count.as_u64())
            .sum()
    }

    /// Whether the answer has this as a word or a number of its own.
    fn says(&self, expected: &str) -> bool {
        let answer = self.result["text"].as_str().unwrap_or_default().replace(',', "");
        answer.split(|character: char| !character.is_alphanumeric()).any(|word| word == expected)
    }
}

fn calls_what_does_not_exist(result: &str) -> bool {
    let undefined =
        result.split_once("NameError: name '").and_then(|(_, rest)| rest.split_once('\''));
    undefined.is_some_and(|(name, _)| result.contains(&format!("{name}(")))
        || result.contains("there is no tool")
}
