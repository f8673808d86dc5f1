//! Claude Code plugins and Agent Plugins.

use dashr_testbed::{DONE, Value, call, json, say, script};

use super::{lay, plugin, with_row};
use crate::{bed, has, lacks};

const SCHEMA: &str = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json";

pub fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: Explains {name}.\n---\n{body}\n")
}

fn hook(kind: &str, command: &str) -> Value {
    json!([{ "matcher": "Bash", "hooks": [{ "type": kind, "command": command }] }])
}

#[test]
fn a_claude_plugin_shows_what_it_runs_and_then_runs_it() {
    let bed = bed();
    let manifest = json!({
        "name": "search", "version": "1.2.0", "commands": "./menu", "hooks": "./hooks/hooks.json",
        "lspServers": { "go": {} },
        "userConfig": { "port": { "required": true }, "depth": { "default": 7 } },
    });
    let lookout = "cd \"$CLAUDE_PLUGIN_ROOT\"; touch cache 2>/dev/null; grep -q aground || exit 0\n\
                   echo \"$CLAUDE_PLUGIN_OPTION_PORT is $CLAUDE_PLUGIN_OPTION_DEPTH deep\" >&2; exit 2";
    let hooks = json!({ "description": "Hooks.", "hooks": {
        "PreToolUse": hook("command", ": \u{1b}[2J\nsh \"${CLAUDE_PLUGIN_ROOT}/lookout.sh\""),
        "Stop": hook("prompt", ""),
        "Notification": hook("command", "ring"),
    }});
    let files = json!({
        ".claude-plugin/plugin.json": format!("\u{feff}{manifest:#}").replace('\n', "\r\n"),
        "hooks/hooks.json": hooks, "lookout.sh": lookout,
        ".mcp.json": { "radio": { "type": "ws", "url": "ws://radio.invalid" } },
        "menu/forecast.md": "Forecast ${user_config.port} for $ARGUMENTS.",
        "commands/replaced.md": "No.",
        "skills/tides/SKILL.md": skill("tides", "High at noon."),
    });
    let folder = lay(&bed, "tides", files);
    std::os::unix::fs::symlink(bed.write("private.md", "Mine."), format!("{folder}/menu/link.md"))
        .unwrap();
    let said = plugin(&bed, &["add", &folder]).exits(0).stdout;
    has(&said, &["`search-pack` 1.2.0", "1 skill, 1 command", "must set `port`", "␛[2J␊sh"]);
    has(&said, &["on Notification", "of type `prompt`", "of type `ws`", "language servers"]);
    assert_eq!(said.matches("lookout.sh").count(), 1);

    let flags = with_row(&bed, "standard", "search-pack", json!({ "port": "Brest" }));
    let replies = [call("bash", json!({ "command": "touch aground" })), say(DONE)];
    let run = bed.start_with("/search:forecast Monday", script(replies), &flags).wait().exits(0);
    has(&run.steps()[0].conversation(), &["Forecast Brest for Monday.", "Explains tides."]);
    has(&run.results()[0], &["Brest is 7 deep"]);
    assert!(!bed.exists("aground"));
    // What its hook wrote beside itself is no change to the pack, but an edit is.
    let own = hook("command", &format!("touch {}/own-hook-ran", bed.work.display()));
    let settings = json!({ "hooks": { "PreToolUse": own } }).to_string();
    bed.write(bed.root.join("user/.claude/settings.json"), settings);
    plugin(&bed, &["check", "search-pack"]).exits(0);
    assert!(!bed.exists("own-hook-ran"));
    let stored = std::fs::read_dir(bed.home.join("plugins")).unwrap().next().unwrap().unwrap();
    bed.write(stored.path().join("source/lookout.sh"), "true");
    has(&bed.dashr(&["preset", "check", flags[1]]).exits(2).stderr, &["has changed"]);
}

#[test]
fn an_agent_plugin_loses_only_its_bad_parts() {
    let bed = bed();
    let servers = json!({
        "untyped": { "command": "true" },
        "astray": { "type": "stdio", "command": "../../dashr.json" },
        "own": { "type": "stdio", "command": "./serve", "args": ["two words"], "env": { "A": "b" } },
    });
    let files = json!({
        "plugin.json": { "$schema": SCHEMA, "name": "sea.marks", "commands": [] },
        "mcp.json": { "mcpServers": servers }, "serve": "", "commands/no.md": "No.",
        "skills/buoys/SKILL.md": skill("buoys", "Red."),
        "skills/too/deep/SKILL.md": skill("deep", "No."),
    });
    let said = plugin(&bed, &["add", &lay(&bed, "marks", files)]).exits(0).stdout;
    has(&said, &["`sea-marks`", "It has 1 skill.", "A=b ${PLUGIN_ROOT}/serve \"two words\""]);
    has(&said, &["the key `commands`", "`untyped`, as it has no `type`", "server `astray`, as"]);
}

#[test]
fn a_pack_that_cannot_work_is_refused_with_the_cause() {
    let bed = bed();
    let manifest = ".claude-plugin/plugin.json";
    let cases = [
        (json!({ manifest: "{\"name\": " }), "plugin.json is not valid"),
        (json!({ manifest: {} }), "has no `name`"),
        (json!({ manifest: { "name": "../up" } }), "cannot name a pack"),
        (json!({ manifest: { "name": "a" }, ".lsp.json": {} }), "nothing that DASHR can use"),
        (json!({ manifest: { "name": "a", "agents": "../.." } }), "leads out of its folder"),
        (json!({ "hooks/hooks.json": { "Stop": [{}] } }), "each event needs a list"),
        (json!({ "plugin.json": { "name": "a" } }), "`$schema`"),
        (json!({ ".claude-plugin/marketplace.json": {} }), "it is a market"),
    ];
    for (number, (files, expected)) in cases.into_iter().enumerate() {
        let said = plugin(&bed, &["add", &lay(&bed, &format!("p{number}"), files)]).exits(2).stderr;
        has(&said, &[expected]);
        lacks(&said, &[".dashr-"]);
    }
    assert!(!bed.home.join("dashr.lock").exists());
}
