//! How each agent is started, and how its model asks it to do things.

use std::process::Command;

use dashr_testbed::{Bed, Reply, Value, call, cell, json, raw, say};

use super::install::Peers;

/// All that a contender gets of our environment.
const KEPT_VARIABLES: [&str; 8] =
    ["DASHR_CACHE", "DASHR_HOME", "DASHR_PYTHON", "HOME", "PATH", "PWD", "PYENV_ROOT", "TMPDIR"];
const NO_TELEMETRY: [(&str, &str); 5] = [
    ("DO_NOT_TRACK", "1"),
    ("DSH_TELEMETRY_DISABLED", "1"),
    ("PI_OFFLINE", "1"),
    ("PI_SKIP_VERSION_CHECK", "1"),
    ("PI_TELEMETRY", "0"),
];
const CODEX_CONFIG: &str = r#"
model = "gpt-5.5"
model_provider = "mock"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
plugins = false
remote_plugin = false
apps = false
daemon_updates = false
in_app_updates = false

[model_providers.mock]
name = "mock"
wire_api = "responses"
env_key = "MOCK_KEY"
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contender {
    Rlm,
    Standard,
    Pi,
    Dsh,
    DshCode,
    Codex,
}

impl Contender {
    pub const ALL: [Self; 6] =
        [Self::Rlm, Self::Standard, Self::Pi, Self::Dsh, Self::DshCode, Self::Codex];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rlm => "DASHR",
            Self::Standard => "DASHR standard",
            Self::Pi => "pi",
            Self::Dsh => "dsh",
            Self::DshCode => "dsh code mode",
            Self::Codex => "native Codex",
        }
    }

    /// A headless run against the bed's model, which lacks only its prompt. DASHR gets no flag but
    /// the model's and the preset's, so its sandbox, durable log and snapshots are on.
    pub fn command(self, bed: &mut Bed, peers: &Peers) -> Command {
        bed.env.retain(|name, _| KEPT_VARIABLES.contains(&name.as_str()));
        bed.env.extend(NO_TELEMETRY.map(|(name, value)| (name.into(), value.into())));
        let (home, url) = (&bed.env["HOME"], format!("{}/v1", bed.model.url()));
        let on_node = |name: &str| {
            let mut node = bed.program(peers.node());
            node.arg(peers.modules(self).join(".bin").join(name));
            node
        };
        match self {
            Self::Rlm => bed.run_command(&[]),
            Self::Standard => bed.run_command(&["--preset", "standard"]),
            Self::Pi => {
                let models = json!([{ "id": "mock", "contextWindow": 1_000_000 }]);
                let mock = json!({
                    "baseUrl": url, "api": "openai-completions", "apiKey": "mock", "models": models,
                });
                let config = json!({ "providers": { "mock": mock } });
                bed.write(format!("{home}/.pi/agent/models.json"), config.to_string());
                let mut pi = on_node("pi");
                pi.args(["--provider", "mock", "--model", "mock", "-p"]);
                pi
            }
            Self::Dsh | Self::DshCode => {
                let mut dsh = on_node("dsh");
                dsh.env("DEEPSEEK_BASE_URL", url).env("DEEPSEEK_API_KEY", "mock");
                dsh.envs((self == Self::DshCode).then_some(("DSH_TOOLS_MODE", "code")));
                dsh.args(["--profile", "headless"]);
                dsh
            }
            Self::Codex => {
                let config = format!("{CODEX_CONFIG}base_url = \"{url}\"\n");
                bed.write(format!("{home}/.codex/config.toml"), config);
                let mut codex = bed.program(peers.native_codex());
                codex.env("MOCK_KEY", "mock").arg("exec");
                codex
            }
        }
    }

    pub fn say(self, text: &str) -> Reply {
        let content = json!([{ "type": "output_text", "text": text }]);
        match self {
            Self::Codex => {
                response(json!({ "type": "message", "role": "assistant", "content": content }))
            }
            _ => say(text),
        }
    }

    /// Asks for a file's text, in the usual way of each.
    pub fn read(self, path: &str) -> Reply {
        match self {
            Self::Rlm => cell(&format!("(await read('{path}'))['text']")),
            Self::Standard | Self::Dsh => call("read", json!({ "file_path": path })),
            Self::Pi => call("read", json!({ "path": path })),
            Self::DshCode => program(&format!("return await tools.read({{file_path: '{path}'}})")),
            Self::Codex => response(json!({
                "type": "function_call",
                "call_id": format!("call_{}", fastrand::u64(..)),
                "name": "exec_command",
                "arguments": json!({ "cmd": format!("cat {path}") }).to_string(),
            })),
        }
    }

    /// Asks for a file's text by way of the shell.
    pub fn cat(self, path: &str) -> Reply {
        let command = format!("cat {path}");
        match self {
            Self::Dsh => call("bash", json!({ "command": command, "description": "A step" })),
            Self::Codex => self.read(path),
            _ => call("bash", json!({ "command": command })),
        }
    }

    /// A program that reads a file again and again, and gives `seen=N` for the reads that had a word.
    pub fn read_often(self, path: &str, word: &str, count: usize) -> Reply {
        match self {
            Self::Rlm => cell(&format!(
                "seen = 0\nfor _ in range({count}):\n    \
                 seen += '{word}' in (await read('{path}'))['text']\nf'seen={{seen}};'"
            )),
            _ => program(&format!(
                "let seen = 0; for (let i = 0; i < {count}; i++) {{ \
                 const file = await tools.read({{file_path: '{path}'}}); \
                 if (JSON.stringify(file).includes('{word}')) seen++ }} return `seen=${{seen}};`"
            )),
        }
    }

    /// Starts a child for each prompt, all at once, and waits for their answers.
    pub fn delegate(self, prompts: &[String]) -> Reply {
        let list = json!(prompts);
        match self {
            Self::Rlm => cell(&format!(
                "await asyncio.gather(*(rlm('spawn', it, run_in_background=False) for it in {list}))"
            )),
            Self::DshCode => program(&format!(
                "return await Promise.all({list}.map(prompt => \
                 tools.subagent({{description: 'A part', prompt, run_in_background: false}})))"
            )),
            _ => prompts.iter().fold(Reply::default(), |reply, prompt| {
                let label = if self == Self::Dsh { "description" } else { "label" };
                let task = json!({ label: "A part", "prompt": prompt, "run_in_background": false });
                reply.and(call("subagent", task))
            }),
        }
    }
}

fn program(code: &str) -> Reply {
    call("run_code", json!({ "code": code, "description": "A step" }))
}

/// One item, as the Responses API streams it.
fn response(item: Value) -> Reply {
    let events = [
        json!({ "type": "response.created", "response": { "id": "mock" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "mock" } }),
    ];
    raw([events.map(|event| format!("data: {event}\n\n")).concat()])
}
