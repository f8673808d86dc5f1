//! `dashr web`, as programs and a browser use it. Each test is a function in a script beside this
//! file, which starts the server itself and tells the model what to do in its messages.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use dashr_testbed::{DONE, Reply, Request, Value, cell, error, say};

use crate::bed;

const BROWSER: &str = "--no-compile playwright==1.66.1";
const FRAMES: &str = "--no-compile pandas==3.1.2 polars==2.2.0";
const FUZZER: &str = "--no-compile schemathesis==4.32.5";

/// Does what the last order since its own last reply says, such as `CELL: print(1)`.
fn obey(request: &Request) -> Reply {
    if request.purpose() != "agent" {
        return say("A short summary.");
    }
    let news = request.messages().iter().rev().take_while(|it| it["role"] != "assistant");
    let text = |message: &Value| {
        let content = &message["content"];
        content.as_str().or(content[0]["text"].as_str()).unwrap_or_default().to_owned()
    };
    let order = |text: String| {
        let (name, rest) = text.split_once(": ")?;
        let number = request.session().rsplit('.').next().unwrap_or_default();
        let rest = rest.split("\nEND").next()?.replace("{agent}", number);
        match name.rsplit(char::is_whitespace).next()? {
            "CELL" => Some(cell(&rest)),
            "SAY" => Some(say(rest)),
            "HANG" => Some(say(rest).hanging()),
            "FAIL" => Some(error(400, &rest)),
            "PICTURES" => {
                Some(say(format!("I see {}.", request.raw.matches("data:image/").count())))
            }
            "MODEL" => Some(say(format!("I am {}.", request.body()["model"]))),
            _ => None,
        }
    };
    news.filter(|it| it["role"] == "user").map(text).find_map(order).unwrap_or_else(|| say(DONE))
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/web")
}

/// Calls a function of a script, in a Python that has these packages.
fn drive(script: &str, function: &str, packages: Option<&str>) {
    let bed = bed();
    bed.model.play(Arc::new(obey));
    let mut python = bed.program(packages.map_or("python3".into(), |it| bed.python_with(it)));
    let client = folder().join("../../../../clients/python/src");
    python
        .args(["-c", &format!("import {script}; {script}.{function}()")])
        .env("PYTHONPATH", std::env::join_paths([folder(), client]).unwrap())
        .env("PYTHONPYCACHEPREFIX", Path::new(&bed.env["DASHR_CACHE"]).join("test-bytecode"))
        .env("DASHR_BIN", &bed.binary)
        .env("MODEL_URL", bed.model.url())
        .envs(std::env::var("DASHR_FUZZ").map(|factor| ("FUZZ", factor)));
    bed.spawn(&mut python).wait().exits(0);
}

macro_rules! scripts {
    ($($script:ident with $packages:expr => [$($test:ident),* $(,)?])*) => {$(
        mod $script {
            $(#[test]
            fn $test() {
                super::drive(stringify!($script), stringify!($test), $packages);
            })*
        }
    )*};
}

scripts! {
    guards with None => [
        only_the_token_or_the_pages_own_cookie_gets_in,
        a_browser_is_invited_once_and_no_argument_gives_the_page_away,
        it_says_what_is_unsafe_or_wrong_about_its_flags,
    ]
    routes with None => [
        events_are_the_log_across_launches_and_reconnections,
        a_program_answers_questions_and_sends_files,
    ]
    fuzzing with Some(super::FUZZER) => [the_server_keeps_to_its_document]
    client with Some(super::FRAMES) => [
        a_task_takes_variables_and_gives_a_value_or_raises,
        values_come_back_whole_and_are_never_unpickled,
        asyncio_streams_and_cancels_and_a_dead_caller_leaves_nothing,
        any_page_of_a_sorted_table_is_that_of_a_whole_sort,
    ]
    page with Some(super::BROWSER) => [
        the_notebook_shows_all_as_text_and_fetches_nothing,
        a_person_steers_answers_and_runs_cells_by_keyboard,
        sessions_are_found_named_forked_exported_and_removed,
        variables_changes_and_context_are_looked_into_and_rewound,
        agents_are_opened_and_a_branch_is_kept,
        a_long_session_loads_as_it_is_scrolled_and_survives_a_lost_server,
    ]
}
