//! Which of the bundled tools the prompt teaches, and under which topic of `help` the rest are.

use dashr_sdk::kernels::Help;

/// What most tasks need. The catalog gives these in full, as it does any tool that has no topic.
pub const COMMON: [&str; 6] = ["bash", "edit", "glob", "grep", "read", "write"];

/// Each topic, its tools, and advice that needs them all. A test runs every example.
const PAGES: [(&str, &[&str], &str); 17] = [
    ("files", &["read", "write", "edit", "glob", "grep", SIGHT], ""),
    (
        "background",
        &["bash", "job_output", "job_list", "job_kill"],
        include_str!("../help/jobs.md"),
    ),
    ("background", &[], include_str!("../help/tasks.md")),
    ("queries", &["llm_query"], include_str!("../help/queries.md")),
    ("agents", &["rlm", "agent_list", "agent_observe"], include_str!("../help/agents.md")),
    ("agents", &["rlm", "agent_merge"], include_str!("../help/branches.md")),
    ("messages", &["agent_message", "report"], include_str!("../help/messages.md")),
    ("workflows", &["rlm_workflow"], include_str!("../help/workflows.md")),
    ("ralph", &["rlm_ralph"], include_str!("../help/ralph.md")),
    ("recall", &["recall"], include_str!("../help/recall.md")),
    ("recall", &["compact"], ""),
    (
        "memory",
        &["memory_add", "memory_search", "memory_list", "memory_flush", "harness", "refine"],
        "",
    ),
    ("skills", &["skill", "skill_search"], ""),
    (
        "planning",
        &[
            "todo_write",
            "ask_user_question",
            "create_goal",
            "get_goal",
            "update_goal",
            "exit_plan_mode",
            "rlm_heartbeat",
        ],
        "",
    ),
    ("web", &["web_fetch", "web_search"], ""),
    ("helpers", &[], include_str!("../help/helpers.md")),
    ("python", &[], include_str!("../help/python.md")),
];

/// An agent has this only if its model can see, so it is no part of the text that all share.
pub const SIGHT: &str = "read_image";

/// The tools that can do nothing unless a person is there.
pub const FOR_A_PERSON: [&str; 2] = ["ask_user_question", "rlm_heartbeat"];

pub fn pages() -> impl Iterator<Item = Help> {
    PAGES.into_iter().map(|(topic, tools, text)| {
        Help::new(topic).with_tools(tools.iter().map(|it| it.to_string()).collect()).with_text(text)
    })
}

/// The topic that a tool is named under, unless it is given in full.
pub fn of(tool: &str) -> Option<&'static str> {
    let page = PAGES.iter().find(|(_, tools, _)| tools.contains(&tool));
    page.filter(|_| !COMMON.contains(&tool)).map(|(topic, ..)| *topic)
}

/// The topics in order, each with whether it is of use with no tool of its own.
pub fn all() -> impl Iterator<Item = (&'static str, bool)> {
    let topics = PAGES.chunk_by(|a, b| a.0 == b.0);
    topics.map(|pages| (pages[0].0, pages.iter().any(|(_, tools, _)| tools.is_empty())))
}
