//! `ralph`: a fresh child each round, until the work is shown to be done.

use std::num::NonZeroU32;

use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Tool, Tools};

const DEFAULT_ROUNDS: u32 = 10;
const CHECK_SECONDS: u32 = 600;
/// How much of each stream of a failed check the next round is shown, from its end.
const CHECK_TAIL: usize = 2000;
const COMPLETE: &str = "STATUS: complete";
const BLOCKED: &str = "STATUS: blocked";

const DESCRIPTION: &str = "Runs a fresh child each round until the shell command `check` exits 0, or with no \
    `check` until a child says it is done.\n\n\
    Each child is given the objective and the last one's answer. `max_rounds` is 10 by default.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    objective: String,
    max_rounds: Option<NonZeroU32>,
    check: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Report {
    outcome: Outcome,
    rounds: u32,
    output: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Complete,
    Blocked,
    Limit,
}

pub fn tool(tools: Handle<dyn Tools>) -> Tool {
    Tool::typed("ralph", DESCRIPTION, tools, run)
}

async fn run(tools: Handle<dyn Tools>, args: Args, call: Call) -> Result<Report> {
    if args.objective.trim().is_empty() {
        return Err(Code::InvalidArgs.error("`objective` is empty; say what should be achieved"));
    }
    let max_rounds = args.max_rounds.map_or(DEFAULT_ROUNDS, NonZeroU32::get);
    let (mut output, mut handover) = (String::new(), String::new());
    for rounds in 1..=max_rounds {
        let prompt = format!("{}\n\n{}{handover}", args.objective, rules(args.check.as_deref()));
        output = match crate::ask_child(&*tools, &call, &format!("round {rounds}"), prompt, None)
            .await
        {
            Ok(answer) => crate::text_of(&answer),
            Err(error) if rounds == 1 || call.cancel.is_cancelled() => return Err(error),
            // The earlier rounds' work is real, so the caller gets a report and not an error.
            Err(error) => {
                let outcome =
                    if error.code == Code::Limit { Outcome::Limit } else { Outcome::Blocked };
                return Ok(Report {
                    outcome,
                    rounds: rounds - 1,
                    output: format!("{output}\n\n[{error}]"),
                });
            }
        };
        let shortfall = match &args.check {
            Some(command) => failure_of(&*tools, &call, command).await?,
            None => (!ends_with(&output, COMPLETE)).then(String::new),
        };
        let Some(shortfall) = shortfall else {
            return Ok(Report { outcome: Outcome::Complete, rounds, output });
        };
        if ends_with(&output, BLOCKED) {
            return Ok(Report { outcome: Outcome::Blocked, rounds, output });
        }
        handover = format!("\n\nThe agent of round {rounds} answered:\n{output}{shortfall}");
    }
    Ok(Report { outcome: Outcome::Limit, rounds: max_rounds, output })
}

fn rules(check: Option<&str>) -> String {
    let done = check.map_or(
        format!("If the objective is fully met, end your answer with the line `{COMPLETE}`."),
        |command| format!("The objective is met when this command exits 0: `{command}`."),
    );
    format!(
        "You are one round of a loop. The next agent gets only the files and your answer, so say what you did and \
         what is left. {done} If nobody can go on without help, end it with the line `{BLOCKED}`."
    )
}

/// Whether an answer's last line is this status, in whatever case or emphasis.
fn ends_with(answer: &str, status: &str) -> bool {
    let plain = |line: &str| {
        line.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase()
    };
    answer.trim_end().lines().last().is_some_and(|line| plain(line) == plain(status))
}

/// What the next round is told of a check that does not pass.
async fn failure_of(tools: &dyn Tools, call: &Call, command: &str) -> Result<Option<String>> {
    let result = tools
        .call(call.nested("bash", json!({ "command": command, "timeout": CHECK_SECONDS })))
        .await?
        .value;
    let tail = |stream: &str| {
        let text = result[stream]["text"].as_str().unwrap_or_default();
        &text[text.ceil_char_boundary(text.len().saturating_sub(CHECK_TAIL))..]
    };
    Ok((result["exitCode"] != 0)
        .then(|| format!("\n\nThe check then failed:\n{}{}", tail("stdout"), tail("stderr"))))
}
