//! `dashr acp`, from the editor's side.

use dashr_testbed::{Value, call, cell, error, json, say, script};

use super::PYTHON_JUDGES;
use super::editor::Editor;
use super::tmux::FLAT;
use crate::{bed, has};

/// An MCP server with one tool, which reports a variable of its environment.
const SERVER: &str = r#"
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "tides", "version": "1"}},
        "tools/list": {"tools": [{"name": "level", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ["LEVEL"]}]},
    }.get(request.get("method"))
    if "id" in request:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"#;

#[test]
fn a_turn_streams_calls_diffs_and_a_plan_and_can_be_loaded() {
    let bed = bed();
    bed.write("tide.txt", "low\n");
    let source = "await edit('tide.txt', 'low', 'high')\nawait todo_write([{'content': 'Sail', 'status': 'in_progress'}])\nprint(6 * 7)";
    bed.model.play(script([cell(source).thinking("Hmm."), say("It is high."), say("Still high.")]));
    let mut editor = Editor::start(&bed, &[]);
    let session = editor.open(&bed, json!([]));
    assert_eq!(editor.turn(&session, "Raise it")["result"]["stopReason"], "end_turn");
    let check = |editor: &Editor| {
        assert_eq!(editor.text("agent_message_chunk"), "It is high.");
        has(&editor.text("agent_thought_chunk"), &["Hmm."]);
        let (calls, results) = (editor.updates("tool_call"), editor.updates("tool_call_update"));
        assert_eq!((&calls[0]["title"], &calls[0]["kind"]), (&json!("A step"), &json!("execute")));
        let diff = json!({ "type": "diff", "path": bed.work.join("tide.txt"), "oldText": "low\n", "newText": "high\n" });
        assert_eq!(calls[1]["content"], json!([diff]));
        assert_eq!(
            (&results[0]["toolCallId"], &results[0]["status"]),
            (&calls[0]["toolCallId"], &json!("completed"))
        );
        has(&results[0]["content"].to_string(), &["42"]);
        assert_eq!(editor.updates("plan")[0]["entries"][0]["status"], "in_progress");
    };
    check(&editor);
    has(&editor.updates("available_commands_update")[0].to_string(), &["\"py\""]);
    editor.turn(&session, "/py print(1700 + 17)");
    has(&editor.text("agent_message_chunk"), &["1717"]);
    editor.close();

    let mut editor = Editor::start(&bed, &[]);
    let listed = editor.ask("session/list", json!({ "cwd": bed.work }));
    assert_eq!(listed["result"]["sessions"][0]["sessionId"], session);
    editor.ask("session/load", json!({ "sessionId": session, "cwd": bed.work, "mcpServers": [] }));
    check(&editor);
    assert_eq!(editor.text("user_message_chunk"), "Raise it");
    editor.turn(&session, "And now?");
    has(&bed.model.requests()[2].conversation(), &["Raise it", "And now?"]);
}

#[test]
fn the_protocols_own_client_understands_a_session() {
    let bed = bed();
    bed.write("tide.txt", "noon");
    let work = cell(
        "await todo_write([{'content': 'Move it', 'status': 'in_progress'}])
await edit('tide.txt', 'noon', 'dusk')
await bash('touch ../allowed', escalate='Outside.')",
    );
    bed.model.play(script([work, say("Moved."), say("Half").hanging()]));
    let mut python = bed.program(bed.python_with(PYTHON_JUDGES));
    python.args(["-c", include_str!("acp_client.py")]).arg(&bed.binary).arg("acp");
    let run = bed.spawn(python.args(bed.model_flags())).wait().exits(0);
    assert_eq!(run.stderr, "", "the client logs what it cannot parse");
    let seen = run.json();
    assert_eq!(seen["stops"], json!(["end_turn", "cancelled"]));
    let diff = [r#""newText":"dusk"#, r#""type":"diff""#];
    has(&seen["live"].to_string(), &[r#""sessionUpdate":"plan""#, "Moved.", diff[0], diff[1]]);
    has(&seen["loaded"].to_string(), &["Move the tide.", "Moved.", diff[0]]);
    assert!(bed.root.join("allowed").exists());
}

#[test]
fn permission_is_asked_and_obeyed() {
    let bed = bed();
    let touch = |name| {
        call("bash", json!({ "command": format!("touch ../{name}"), "escalate": "Outside." }))
    };
    bed.model.play(script([touch("allowed"), touch("denied"), say("Done.")]));
    let mut editor = Editor::start(&bed, &FLAT);
    let session = editor.open(&bed, json!([]));
    let turn = editor.prompt(&session, "Touch them");
    for (index, (name, kind)) in
        [("allowed", "allow_once"), ("denied", "reject_once")].into_iter().enumerate()
    {
        let request = editor.wait(index, |it| it["method"] == "session/request_permission");
        has(&request["params"]["toolCall"].to_string(), &[&format!("touch ../{name}")]);
        let options = request["params"]["options"].as_array().unwrap();
        let option = &options.iter().find(|option| option["kind"] == kind).unwrap()["optionId"];
        let outcome = json!({ "outcome": "selected", "optionId": option });
        editor.send(json!({ "id": request["id"], "result": { "outcome": outcome } }));
    }
    assert_eq!(editor.response(turn)["result"]["stopReason"], "end_turn");
    assert_eq!(["allowed", "denied"].map(|it| bed.root.join(it).exists()), [true, false]);
}

#[test]
fn a_session_goes_on_after_a_cancellation_and_after_errors() {
    let bed = bed();
    bed.model.play(script([say("Half").hanging(), error(400, "no such model"), say("Whole.")]));
    let mut editor = Editor::start(&bed, &FLAT);
    let session = editor.open(&bed, json!([]));
    let turn = editor.prompt(&session, "Speak");
    editor.wait(0, |it| it["params"]["update"]["content"]["text"] == "Half");
    editor.send(json!({ "method": "session/cancel", "params": { "sessionId": session } }));
    assert_eq!(editor.response(turn)["result"]["stopReason"], "cancelled");

    let message = |response: Value| response["error"]["message"].as_str().unwrap().to_owned();
    has(&message(editor.turn(&session, "Again")), &["no such model"]);
    has(&message(editor.turn(&json!("other"), "Hello")), &["not open"]);
    has(
        &message(editor.ask("session/new", json!({ "cwd": "here", "mcpServers": [] }))),
        &["absolute"],
    );
    assert_eq!(editor.turn(&session, "Once more")["result"]["stopReason"], "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), "HalfWhole.");
    editor.close();
}

#[test]
fn the_editors_mcp_servers_are_tools_and_are_not_recorded() {
    let bed = bed();
    bed.model.play(script([call("mcp__tide_tables__level", json!({})), say("Done.")]));
    let env = json!([{ "name": "LEVEL", "value": "four metres" }, { "name": "TOKEN", "value": "hush-1717" }]);
    let servers = json!([
        { "name": "tide tables", "command": "python3", "args": [bed.write("server.py", SERVER)], "env": env },
        { "name": "broken", "command": "/no/such/program", "args": [], "env": [] },
    ]);
    let mut editor = Editor::start(&bed, &FLAT);
    let session = editor.open(&bed, servers);
    assert_eq!(editor.turn(&session, "How high?")["result"]["stopReason"], "end_turn");
    has(&bed.model.requests()[1].last(), &["four metres"]);
    has(&editor.text("agent_message_chunk"), &["broken"]);
    let log = bed.read(bed.session_dir(session.as_str().unwrap()).join("session.jsonl"));
    assert!(!log.contains("hush-1717"));
}

#[test]
fn additional_directories_are_offered_and_can_be_written() {
    let bed = bed();
    let folder = bed.work.with_file_name("charts");
    std::fs::create_dir(&folder).unwrap();
    let source = format!("await write('{}/a.txt', 'shoal')", folder.display());
    bed.model.play(script([cell(&source), say("Done.")]));
    let mut editor = Editor::start(&bed, &[]);
    let offered = &editor.response(1)["result"]["agentCapabilities"]["sessionCapabilities"];
    assert!(offered["additionalDirectories"].is_object(), "{offered}");
    let opening = json!({ "cwd": bed.work, "additionalDirectories": [folder], "mcpServers": [] });
    let session = editor.ask("session/new", opening)["result"]["sessionId"].clone();
    editor.turn(&session, "Chart it");
    assert_eq!(bed.read(folder.join("a.txt")), "shoal");
    editor.close();
}
