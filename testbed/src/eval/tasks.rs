//! The tasks, easiest first.

use super::{Attempt, Task, Trial};

const PRICE_TEST: &str = "\
import unittest
from prices import discounted


class Discount(unittest.TestCase):
    def test_a_quarter_off(self):
        self.assertEqual(discounted(200, 25), 150)
";

const AGROUND: [&str; 4] = [
    "The keel scraped over the bar, and we came off by ourselves.",
    "She sat on the bank until the flood lifted her.",
    "We ran aground below the second buoy.",
    "Stuck fast in the mud for an hour.",
];
const AFLOAT: [&str; 4] = [
    "We might have gone aground, had the tug not held her.",
    "A metre under the keel all the way over the bar.",
    "She lay off the bank until the flood, then came in.",
    "Mud on the anchor, and nothing else to report.",
];

/// Every task.
pub const TASKS: [Task; 12] = [
    Task {
        name: "write-file",
        prompt: "Create the file greeting.txt, holding the text: hello harbour",
        prepare: |trial| seed(trial, &[]),
        is_solved: |trial, _| text_of(trial, "greeting.txt").trim() == "hello harbour",
        solution: "await write('greeting.txt', 'hello harbour')",
    },
    Task {
        name: "compute",
        prompt: "What is the sum of the squares of the numbers from 1 to 387? Compute it exactly.",
        prepare: |trial| seed(trial, &[]),
        is_solved: |_, attempt| attempt.says("19395150"),
        solution: "sum(n * n for n in range(388))",
    },
    Task {
        name: "count-lines",
        prompt: "How many lines of server.log hold the word ERROR?",
        prepare: |trial| seed(trial, &[("server.log", &log(800))]),
        is_solved: |_, attempt| attempt.says("62"),
        solution: "sum('ERROR' in line for line in open('server.log'))",
    },
    Task {
        name: "sum-column",
        prompt: "What is the total of the column `tonnes` in cargo.csv?",
        prepare: |trial| {
            let rows: String =
                (1..=120).map(|row| format!("ship-{row},{}\n", row * 37 % 101)).collect();
            seed(trial, &[("cargo.csv", &format!("ship,tonnes\n{rows}"))])
        },
        is_solved: |_, attempt| {
            attempt.says(&(1..=120).map(|row| row * 37 % 101).sum::<u32>().to_string())
        },
        solution: "import csv; sum(int(row['tonnes']) for row in csv.DictReader(open('cargo.csv')))",
    },
    Task {
        name: "find-definition",
        prompt: "Which file of this project defines the function `drop_anchor`?",
        prepare: |trial| {
            let caller = "def moor(ship):\n    ship.drop_anchor()\n";
            seed(
                trial,
                &[
                    ("src/pier.py", caller),
                    ("src/deck/windlass.py", "def drop_anchor():\n    pass\n"),
                ],
            )
        },
        is_solved: |_, attempt| attempt.says("windlass"),
        solution: "(await grep('def drop_anchor'))['matches'][0]['path']",
    },
    Task {
        name: "edit-config",
        prompt: "In app.ini, change the port from 8080 to 9090. Change nothing else.",
        prepare: |trial| seed(trial, &[("app.ini", "[server]\nhost = localhost\nport = 8080\n")]),
        is_solved: |trial, _| {
            text_of(trial, "app.ini").trim() == "[server]\nhost = localhost\nport = 9090"
        },
        solution: "await edit('app.ini', '8080', '9090')",
    },
    Task {
        name: "fix-test",
        prompt: "`python3 -m unittest` fails. Fix the bug in prices.py, and leave the test as it is.",
        prepare: |trial| {
            let source = "def discounted(price, percent):\n    return price * percent / 100\n";
            seed(trial, &[("prices.py", source), ("test_prices.py", PRICE_TEST)])
        },
        is_solved: |trial, _| {
            // The model's code is judged inside the sandbox that it was written in.
            let check = "python3 -B -c 'from prices import discounted as d; assert (d(200, 25), d(50, 10)) == (150, 45)'";
            text_of(trial, "test_prices.py") == PRICE_TEST && passes_confined(trial, check)
        },
        solution: "await edit('prices.py', 'price * percent', 'price * (100 - percent)')",
    },
    Task {
        name: "long-input",
        prompt: "How many lines of my input `log` hold the word ERROR?",
        prepare: |trial| bind(trial, "log", log(200_000)),
        is_solved: |_, attempt| attempt.says("15385"),
        solution: "log.count('ERROR')",
    },
    Task {
        name: "match-sessions",
        prompt: "My input `log` has a line when a session opens and one when it closes. Exactly one \
                 session never closes. What is its id?",
        prepare: |trial| {
            let id = |number: u64| format!("s{}", number * 7919 % 1_000_003);
            let line = |number: u64| match number.checked_sub(900) {
                Some(61_234) | None => format!("open {}\n", id(number)),
                Some(old) => format!("open {}\nclose {}\n", id(number), id(old)),
            };
            let last = (149_100..150_000).map(|number| format!("close {}\n", id(number)));
            bind(trial, "log", (0..150_000).map(line).chain(last).collect())
        },
        is_solved: |_, attempt| attempt.says(&format!("s{}", 61_234 * 7919 % 1_000_003)),
        solution: "import collections; collections.Counter(log.split()[1::2]).most_common()[-1][0]",
    },
    Task {
        name: "read-every-note",
        prompt: "My input `notes` has a pilot's note on each line. In how many did the ship touch the \
                 bottom? They are worded in many ways, so no single word will find them.",
        prepare: |trial| {
            let note = |number: usize| {
                let wordings = if number.is_multiple_of(37) { AGROUND } else { AFLOAT };
                format!("{number}: {}\n", wordings[number % wordings.len()])
            };
            bind(trial, "notes", (0..60_000).map(note).collect())
        },
        is_solved: |_, attempt| attempt.says("1622"),
        solution: "sum(any(it in line for it in ('keel scraped', 'sat on', 'ran aground', 'fast in the mud')) \
                   for line in notes.splitlines())",
    },
    Task {
        name: "fan-out",
        prompt: "Start three subagents, one for each of north.txt, east.txt and west.txt. Each should \
                 report the number in its file. Tell me the sum of the three.",
        prepare: |trial| {
            seed(trial, &[("north.txt", "310\n"), ("east.txt", "1205\n"), ("west.txt", "48\n")])
        },
        is_solved: |_, attempt| {
            attempt.says("1563")
                && attempt.result["agents"].as_object().is_some_and(|all| all.len() >= 4)
        },
        solution: "calls = (rlm('spawn', f'{side}.txt', run_in_background=False) for side in ('north', 'east', 'west'))\n\
                   sum(int(child['output']) for child in await asyncio.gather(*calls))",
    },
    Task {
        name: "after-compaction",
        prompt: "What was the code of locker 87 in my list?",
        prepare: tell_and_compact,
        is_solved: |_, attempt| {
            attempt.says(&locker_code(87)) && attempt.of_type("compaction/summary").count() > 0
        },
        solution: "(await recall(pattern='locker 87'))['entries'][0]['text'].split('locker 87: ')[1][:5]",
    },
];

fn seed(trial: &Trial, files: &[(&str, &str)]) -> Vec<String> {
    for (path, text) in files {
        trial.bed.write(path, text);
    }
    Vec::new()
}

/// The flags that give the agent a text as an input.
fn bind(trial: &Trial, name: &str, text: String) -> Vec<String> {
    let path = trial.bed.write(trial.bed.root.join(format!("{name}.txt")), text);
    vec!["--context".into(), format!("{name}={}", path.display())]
}

fn text_of(trial: &Trial, path: &str) -> String {
    std::fs::read_to_string(trial.bed.work.join(path)).unwrap_or_default()
}

/// Every thirteenth line is an error.
fn log(lines: usize) -> String {
    let level = |line: usize| if line.is_multiple_of(13) { "ERROR" } else { "INFO" };
    (0..lines)
        .map(|line| format!("{line:06} {} request served by worker {}\n", level(line), line % 7))
        .collect()
}

/// Runs a command through the binary with a scripted model, and says whether it exited 0.
fn passes_confined(trial: &Trial, command: &str) -> bool {
    let call = serde_json::json!({ "name": "bash", "arguments": { "command": format!("{command} && echo $((6 * 7))ok") } });
    let script = serde_json::json!({ "replies": [{ "calls": [call] }, { "expect": "42ok", "say": "Passed." }] });
    let path = trial.bed.write(trial.bed.root.join("judge.yml"), script.to_string());
    let model = format!("script/{}", path.display());
    trial.bed.dashr(&["run", "--preset", "minimal", "--model", &model, "Judge."]).code == Some(0)
}

fn locker_code(locker: u32) -> String {
    (10_000 + locker * 7919 % 90_000).to_string()
}

/// Tells the agent many codes, and returns flags under which the next request compacts them away.
fn tell_and_compact(trial: &Trial) -> Vec<String> {
    let codes: String =
        (1..=150).map(|locker| format!("locker {locker}: {}\n", locker_code(locker))).collect();
    let told =
        Attempt::of(&trial.run(
            &format!("Here is my list.\n{codes}\nDo nothing with it yet. Just answer: OK"),
            &[],
        ));
    let first = told.of_type("assistant/message").next().map(|reply| &reply["data"]["usage"]);
    let size: u64 = ["input", "cacheRead", "cacheWrite"]
        .iter()
        .filter_map(|count| first?[count].as_u64())
        .sum();
    let trigger = format!("compaction.recency_window_tokens={}", size.max(1));
    ["--continue", "--set", &trigger, "--set", "compaction.retain_tokens=50"]
        .map(String::from)
        .into()
}
