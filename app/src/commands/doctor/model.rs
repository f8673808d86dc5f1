//! A short real conversation: a call, its result, and the model's thinking sent back with it.

use dashr_host::Launch;
use dashr_sdk::agents::Agent;
use dashr_sdk::host::Paths;
use dashr_sdk::llm::{Llm, Model, Preamble, Purpose, Reply, Request, Spent, Usage, WireTool};
use dashr_sdk::message::{Block, Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{NewSession, Sessions};
use dashr_sdk::text;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use super::Check;
use crate::commands::accounts::with_providers;
use crate::flags::Flags;

const TOOL: &str = "read_gauge";
const TASK: &str = "Call read_gauge for the station Dover. Then tell me the reading, as digits.";
/// No model could guess it.
const READING: &str = "4172";
/// Room to think a little, and a bound on the bill.
const MAX_OUTPUT: u64 = 4000;

/// What has been found so far, which an error must not lose.
#[derive(Default)]
struct Report {
    checks: Mutex<Vec<Check>>,
    usage: Mutex<Usage>,
}

pub async fn conversation(paths: &Paths, flags: &Flags) -> Vec<Check> {
    let report = Arc::new(Report::default());
    let held = with_providers(paths, flags, async |launch| report.clone().hold(launch).await);
    if let Err(error) = held.await {
        report.add(Check::error("model", &error));
    }
    report.add_cost();
    std::mem::take(&mut report.checks.lock())
}

impl Report {
    async fn hold(self: Arc<Self>, launch: &Launch) -> Result<()> {
        let count = |report: Arc<Self>, spent: Spent| async move {
            *report.usage.lock() += spent.usage;
            Ok(())
        };
        let note = |report: Arc<Self>, notice: Notice| async move {
            report.add(Check { status: super::Status::Warning, ..Check::ok("model", notice.text) });
            Ok(())
        };
        launch.ctx.on(self.clone(), count).await?;
        let (llm, listening) =
            (launch.service::<dyn Llm>().await?, launch.ctx.on(self.clone(), note).await?);
        let model = llm.model(None).await?;
        listening.dispose().await;
        let sight = if model.vision { "sees images" } else { "gets no images" };
        self.add(Check::ok(
            "model",
            format!("{} has a window of {} tokens, and {sight}", model.id(), model.context_window),
        ));

        // A request belongs to a session, and this one is not worth keeping.
        let sessions = launch.service::<dyn Sessions>().await?;
        let (ctx, lifetime) = launch.ctx.child("doctor").await?;
        let session = sessions.create(&ctx, NewSession::new()).await?;
        let (id, folder) = (session.header().await?.id, session.folder().await?);
        self.talk(&*llm, Agent::new(&id, ctx.scope().clone(), session, folder), model).await;
        lifetime.dispose().await;
        match sessions.remove(&id).await {
            // A session in which nothing was logged is never stored.
            Err(error) if error.code == Code::NotFound => Ok(()),
            removed => removed,
        }
    }

    async fn talk(&self, llm: &dyn Llm, agent: Agent, mut model: Model) {
        // Some models think only if they are told to.
        model.effort =
            model.effort.take().or(model.efforts.iter().find(|it| *it != "none").cloned());
        let ask = async |subject: &str, messages: Vec<Arc<Message>>| {
            let request = Request::new(
                agent.clone(),
                Purpose::Other("doctor".into()),
                model.clone(),
                preamble(),
                messages,
            );
            let reply =
                llm.generate(request.with_max_output_tokens(MAX_OUTPUT), Cancel::new()).await;
            let reply =
                reply.and_then(|reply| match &reply.model {
                    Some(other) => Err(Code::Failed
                        .error(format!("it gave no reply, and the fallback {other} did"))),
                    None => Ok(reply),
                });
            reply.inspect_err(|error| self.add(Check::error(subject, error))).ok()
        };
        let mut messages = vec![Arc::new(Message::user(source::USER, TASK))];
        let Some(first) = ask("reply", messages.clone()).await else { return };
        self.add(Check::ok("reply", "it came whole"));
        self.add(judge_call(&first));
        if first.message.calls().next().is_none() {
            return;
        }
        messages.push(first.message.clone());
        let result = format!("The reading is {READING}.");
        messages
            .extend(first.message.calls().map(|call| Message::result(&call.id, &result).into()));
        let Some(second) = ask("result", messages).await else { return };
        self.add(judge_answer(&second));
        self.add(judge_thinking(&first));
    }

    fn add_cost(&self) {
        let usage = *self.usage.lock();
        let tokens = format!("{} tokens in and {} out", usage.prompt(), usage.output);
        self.add(match usage.cost {
            _ if usage == Usage::new() => return,
            Some(cost) => Check::ok("cost", format!("{cost}, for {tokens}")),
            None if usage.is_partial => {
                let detail =
                    "the server counts no tokens, so --max-tokens and --max-cost cannot hold";
                Check::warning("cost", detail, "have it send `usage`, or use --max-steps")
            }
            None => {
                let fix =
                    "for costs and --max-cost, give the model a `cost` in its endpoint's `models`";
                Check::warning("cost", format!("unknown, for {tokens}"), fix)
            }
        });
    }

    fn add(&self, check: Check) {
        self.checks.lock().push(check);
    }
}

fn preamble() -> Preamble {
    let station = json!({ "type": "string", "description": "The station's name." });
    let parameters =
        json!({ "type": "object", "properties": { "station": station }, "required": ["station"] });
    let tool = WireTool::new(TOOL, "Reads the tide gauge of a station.", parameters);
    Preamble::new().with_system("Use the tool. Be brief.").with_tools(vec![tool])
}

fn judge_call(reply: &Reply) -> Check {
    let Some(call) = reply.message.calls().next() else {
        let fix = match reply.is_cut {
            true => "lower --effort, or choose a model that thinks less",
            false => {
                "choose a model that calls tools. llama-server needs --jinja, and vLLM needs --enable-auto-tool-choice and --tool-call-parser"
            }
        };
        return Check::fault(
            "call",
            format!("it made none, and said: {}", excerpt(&reply.message.text())),
            fix,
        );
    };
    let written = excerpt(&format!("{}({})", call.name, call.arguments));
    match call.arguments.parse::<Value>() {
        Ok(arguments) if call.name == TOOL && arguments["station"].is_string() => {
            Check::ok("call", written)
        }
        _ => Check::warning(
            "call",
            format!("{written} does not fit the tool"),
            "choose a stronger model",
        ),
    }
}

fn judge_answer(reply: &Reply) -> Check {
    let said = reply.message.text();
    match said.replace([',', ' '], "").contains(READING) {
        true => Check::ok("result", "the model read it, and answered from it"),
        false => Check::warning(
            "result",
            format!("it was accepted, but is not in the answer: {}", excerpt(&said)),
            "check that the server's template shows results, or choose a stronger model",
        ),
    }
}

/// Given that the request which followed this reply has been accepted.
fn judge_thinking(reply: &Reply) -> Check {
    let has_thought = reply.message.content.iter().any(|it| matches!(it, Block::Reasoning { .. }));
    Check::ok(
        "thinking",
        match has_thought {
            true => "the model thought, and its reply was accepted back with the result",
            false => "none was shown, so none was tried; --effort high may turn it on",
        },
    )
}

fn excerpt(said: &str) -> String {
    text::inert(&text::headline(said, 160))
}
