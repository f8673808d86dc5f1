//! Whole sessions with a real `llama-server` and a real Ollama, which each test starts on loopback.
//!
//! The model is too small to follow instructions, but it can copy. So a session begins with
//! scripted turns that show it what to do. Its one tool reads a picture.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use dashr_testbed::{Bed, Run, Running, Signal, Value, call, eventually, json, say, script};

use crate::{bed, has, lacks};

const WINDOW: u64 = 2048;
const NOTE: &str = "The keeper lit the lamp at dusk and counted the boats in the harbour. ";
/// A tiny model tends to go round in circles, so its replies are kept short.
const PRESET: &str = "
plugins: [{id: agent-loop}, {id: session}, {id: commands}, {id: sandbox}, {id: fs}, {id: images},
  {id: budget}, {id: compaction}, {id: retry, config: {max_retries: 0}},
  {id: prompt, config: {persona: Answer with one word.}},
  {id: tools, config: {mask: [compact]}},
  {id: llm, config: {max_output_tokens: 60}},
  {id: providers, config: {idle_timeout: 900, endpoints: {compat: {body: {temperature: 0}}, ollama: {body: {temperature: 0}}}}}]
";
/// The model's own template has no tools.
const JINJA: &str = r#"{%- if tools %}Tools: {% for tool in tools %}{{ tool.function.name }} {% endfor %}<end_of_utterance>
{% endif -%}
{%- for message in messages -%}{%- if message.role == 'assistant' -%}
Assistant: {{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<end_of_utterance>
{% else -%}
User: {{ message.content }}<end_of_utterance>
{% endif -%}{%- endfor -%}
{%- if add_generation_prompt %}Assistant:{% endif -%}"#;
/// The same for Ollama.
const GO_TEMPLATE: &str = r#"{{ if .Tools }}Tools: {{ range .Tools }}{{ .Function.Name }} {{ end }}<end_of_utterance>
{{ end }}{{ range .Messages }}{{ if eq .Role "assistant" }}Assistant: {{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}{{ else }}User: {{ .Content }}{{ end }}<end_of_utterance>
{{ end }}Assistant:"#;

/// A program that listens on a port. It is asked to end, so that it takes its workers along.
pub struct Server {
    pub url: String,
    process: Running,
}

impl Server {
    pub fn start(bed: &Bed, is_ready: &str, command: impl FnOnce(u16) -> Command) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut process = bed.spawn(&mut command(port));
        let url = format!("http://127.0.0.1:{port}");
        // A large Python program on a busy machine takes longer than `until` waits.
        while !(process.stderr() + &process.stdout()).contains(is_ready)
            || TcpStream::connect(("127.0.0.1", port)).is_err()
        {
            assert!(!process.has_ended(), "{}", process.stderr());
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        Self { url, process }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !self.process.has_ended() {
            self.process.signal(Signal::SIGTERM);
        }
        eventually("the server to end", || self.process.has_ended());
    }
}

pub fn picture(bed: &Bed, name: &str, colour: [u8; 3]) {
    image::RgbImage::from_pixel(32, 32, colour.into()).save(bed.work.join(name)).unwrap();
}

fn model_file(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}; see docs/models.md"))
}

struct Session<'a> {
    bed: &'a Bed,
    flags: [String; 2],
}

impl<'a> Session<'a> {
    fn begin(bed: &'a Bed, model: &str, server: &Server) -> Self {
        bed.write("local.yml", PRESET);
        let shown =
            [("a", "Blue", [0, 0, 255]), ("b", "Green", [0, 160, 0]), ("c", "Black", [0; 3])];
        let url = format!("--base-url={}/v1", bed.model.url());
        for (name, word, colour) in shown {
            let file = format!("{name}.png");
            picture(bed, &file, colour);
            bed.model.play(script([
                call("read_image", json!({"file_path": file})),
                say(format!("{word}.")),
            ]));
            let start = if name == "a" { "--preset=./local.yml" } else { "--continue" };
            let sighted = "--set=providers.endpoints.compat.models.mock.vision=true";
            bed.dashr(&[
                "run",
                start,
                "--model=compat/mock",
                &url,
                sighted,
                &format!("Open {file}"),
            ])
            .exits(0);
        }
        Self { bed, flags: [format!("--model={model}"), format!("--base-url={}/v1", server.url)] }
    }

    fn turn(&self, flags: &[&str], prompt: &str) -> Run {
        let mut command = self.bed.command(&["run", "--continue", "--json", "--max-steps=3"]);
        self.bed.spawn(command.args(&self.flags).args(flags).arg(prompt)).wait_for_ever()
    }

    fn calls_and_is_shown_a_picture(&self) {
        // The model may well get the extension wrong.
        ["d.png", "d.jpg"].into_iter().for_each(|name| picture(self.bed, name, [255, 0, 0]));
        let run = self.turn(&[], "Open d.png").exits(0);
        has(&run.stderr, &["only 2048 tokens"]);
        assert_eq!(last(&run, "request/header").unwrap()["data"]["contextWindow"], WINDOW);
        has(&last(&run, "tool/result").unwrap().to_string(), &["\"type\":\"image\""]);
        let result = last(&run, "result").unwrap();
        assert!(result["usage"]["output"].as_u64() > Some(0), "{result}");
    }

    /// Adds notes until a turn is as wanted. What the model makes of them does not matter.
    fn fill_until(&self, flags: &[&str], is_wanted: impl Fn(&Run) -> bool) -> Run {
        let turn = |number| {
            self.turn(flags, &format!("Note {number}: {}\nWho lit the lamp?", NOTE.repeat(20)))
        };
        (1..=12).map(turn).find(is_wanted).expect("the window never filled")
    }
}

fn last(run: &Run, kind: &str) -> Option<Value> {
    run.events().into_iter().rfind(|event| event["type"] == kind)
}

fn listed(bed: &Bed, provider: &str, server: &Server) -> Value {
    let model = &bed
        .dashr(&["models", provider, "--json", "--base-url", &format!("{}/v1", server.url)])
        .exits(0)
        .json()[0];
    json!([model["contextWindow"], model["vision"]])
}

#[test]
#[ignore = "needs llama-server, DASHR_TEST_GGUF and DASHR_TEST_MMPROJ"]
fn llama_cpp_calls_sees_overflows_and_goes_on() {
    let bed = bed();
    let server = Server::start(&bed, "server is listening", |port| {
        let mut command = bed.program("llama-server");
        command.args([
            "-m",
            &model_file("DASHR_TEST_GGUF"),
            "--mmproj",
            &model_file("DASHR_TEST_MMPROJ"),
        ]);
        command.args([
            "--offline",
            "--host",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "-np",
            "1",
            "-t",
            "1",
        ]);
        command.args(["-c", &WINDOW.to_string(), "--jinja", "--chat-template", JINJA]);
        command
    });
    assert_eq!(listed(&bed, "compat", &server), json!([WINDOW, true]));
    let session = Session::begin(&bed, "compat/local", &server);
    session.calls_and_is_shown_a_picture();

    // The stated window is far too large, so only the server's own error can start a compaction.
    let too_large = ["--context-window=100000"];
    let run = session.fill_until(&too_large, |run| last(run, "compaction/summary").is_some());
    assert_eq!(last(&run, "compaction/summary").unwrap()["data"]["reason"], "overflow");
    assert!(last(&run, "assistant/message").is_some(), "{}", run.stderr);
    has(
        &session.turn(&too_large, &NOTE.repeat(400)).exits(1).stderr,
        &["exceeds the available context"],
    );
}

#[test]
#[ignore = "needs ollama, DASHR_TEST_GGUF and DASHR_TEST_MMPROJ"]
fn ollama_calls_sees_and_never_cuts_a_prompt_in_silence() {
    let bed = bed();
    let server = Server::start(&bed, "Listening on", |port| {
        let mut command = bed.program("ollama");
        command
            .arg("serve")
            .env("OLLAMA_HOST", format!("127.0.0.1:{port}"))
            .env("OLLAMA_NO_CLOUD", "1");
        command.env("OLLAMA_CONTEXT_LENGTH", WINDOW.to_string());
        command
    });
    let [weights, projector] = ["DASHR_TEST_GGUF", "DASHR_TEST_MMPROJ"].map(model_file);
    let settings = "PARAMETER num_thread 1\nPARAMETER stop <end_of_utterance>";
    bed.write(
        "Modelfile",
        format!("FROM {weights}\nFROM {projector}\n{settings}\nTEMPLATE \"\"\"{GO_TEMPLATE}\"\"\""),
    );
    bed.spawn(bed.program("ollama").args(["create", "local"]).env("OLLAMA_HOST", &server.url))
        .wait_for_ever()
        .exits(0);
    let session = Session::begin(&bed, "ollama/local", &server);
    session.calls_and_is_shown_a_picture();
    for provider in ["ollama", "compat"] {
        assert_eq!(listed(&bed, provider, &server), json!([WINDOW, true]));
    }

    // With its real window known, a compaction comes before Ollama has to cut.
    session.fill_until(&[], |run| {
        lacks(&run.stderr, &["cut the prompt"]);
        last(run, "compaction/summary").is_some()
    });
    let run = session
        .fill_until(&["--context-window=100000"], |run| run.stderr.contains("cut the prompt"));
    has(&run.stderr, &["2048 tokens, and not 100000", "OLLAMA_CONTEXT_LENGTH"]);
}
