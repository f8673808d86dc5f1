//! A provider whose replies are the recorded ones, and the person's part in the conversation.

use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::host::Paths;
use dashr_sdk::llm::{
    Choice, Generation, GenerationPatch, Llm, Model, Provider, Purpose, Reply, Request,
};
use dashr_sdk::message::{Block, Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::recording::{self, Recording};
use super::report::Report;
use dashr_host::Launch;

pub const MODEL: &str = "replay/recorded";
const PROVIDER: &str = "replay";
const DEFAULT_WINDOW: u64 = 200_000;

pub struct Player {
    agents: Handle<dyn Agents>,
    /// Each recorded folder, and the scratch folder that stands in for it.
    folders: [(Utf8PathBuf, Utf8PathBuf); 2],
    /// The root's comes first.
    parts: Mutex<Vec<Part>>,
}

/// A recording, and the id of the agent that plays it.
struct Part {
    recording: Recording,
    agent: Option<String>,
}

impl Player {
    pub async fn attach(
        launch: &Launch,
        recordings: Vec<Recording>,
        real: &Paths,
    ) -> Result<Arc<Self>> {
        let folders = [
            (recordings[0].header.cwd.clone(), launch.paths.workspace.clone()),
            (real.home.join("sessions"), launch.paths.home.join("sessions")),
        ];
        let parts =
            recordings.into_iter().map(|recording| Part { recording, agent: None }).collect();
        let player =
            Arc::new(Self { agents: launch.service().await?, folders, parts: Mutex::new(parts) });
        let provider: Arc<dyn Provider> = player.clone();
        launch
            .service::<dyn Llm>()
            .await?
            .register(&launch.ctx, PROVIDER, Handle::new(provider))
            .await?;
        // Whichever model a plugin names, no request may leave.
        let redirect = |model, _, next: Next<Generation>| async move {
            next.run_with(GenerationPatch::new().with_model(model)).await
        };
        launch.ctx.ordered(i32::MAX).wrap(player.model(), redirect).await?;
        Ok(player)
    }

    /// Makes the person's requests, each once the tree has settled, until no reply is left.
    pub async fn play(&self, root: &Agent) -> Result<()> {
        self.parts.lock()[0].agent = Some(root.id.clone());
        loop {
            let (left, mut requests) = {
                let steps = &mut self.parts.lock()[0].recording.steps;
                (steps.len(), steps.front_mut().map(|step| std::mem::take(&mut step.requests)))
            };
            // A turn that a heartbeat or a slash command began has no request of its own.
            let Some(requests) = &mut requests else { return Ok(()) };
            let last = requests.pop().unwrap_or_else(|| Message::user(PROVIDER, "Go on."));
            for request in requests.drain(..) {
                self.agents.send(&root.id, request, Delivery::Inject).await?;
            }
            self.agents.send(&root.id, last, Delivery::FollowUp).await?;
            let outcome = self.agents.settled(&root.id, Cancel::new()).await?;
            if self.parts.lock()[0].recording.steps.len() == left {
                let error =
                    outcome.error.unwrap_or_else(|| Code::Failed.error("the model was not called"));
                return Err(error.context("the replay stopped early"));
            }
        }
    }

    /// Compares the results of this run with the recorded ones.
    pub async fn report(&self, sessions: &dyn Sessions) -> Result<Report> {
        let names = self.names(&self.parts.lock());
        let (parts, mut report) = (std::mem::take(&mut *self.parts.lock()), Report::default());
        for Part { recording, agent } in parts {
            let mut results = match agent {
                Some(id) => recording::results(&recording::own_events(sessions, &id).await?),
                None => Vec::new(),
            };
            for result in &mut results {
                result.text = rename(&result.text, names.iter().map(|(old, new)| (new, old)));
            }
            report.compare(&recording, &results);
        }
        Ok(report)
    }

    fn model(&self) -> Model {
        let window = self.parts.lock().first().and_then(|it| it.recording.context_window);
        let window = window.unwrap_or(DEFAULT_WINDOW);
        Model::new(PROVIDER, "recorded", window, (window / 8).min(8192)).with_vision(true)
    }

    /// The folders and ids that differ in this run, as pairs of the old name and the new.
    fn names(&self, parts: &[Part]) -> Vec<(String, String)> {
        let ids =
            parts.iter().filter_map(|it| Some((it.recording.header.id.clone(), it.agent.clone()?)));
        self.folders
            .iter()
            .map(|(old, new)| (old.to_string(), new.to_string()))
            .chain(ids)
            .collect()
    }

    /// The part that an agent plays. A child takes the first free one with its parent and prompt,
    /// or failing that with its parent alone.
    fn cast(&self, parts: &mut [Part], request: &Request) -> Option<usize> {
        let plays = |id: &String| parts.iter().position(|it| it.agent.as_ref() == Some(id));
        if let Some(at) = plays(&request.agent.id) {
            return Some(at);
        }
        let parent = &parts[plays(request.agent.parent.as_ref()?)?].recording.header.id;
        let prompt =
            request.messages.iter().rfind(|it| it.source == source::PARENT).map(|it| it.text());
        let names = self.names(parts);
        let prompt = rename(&prompt.unwrap_or_default(), names.iter().map(|(old, new)| (new, old)));
        let is_free =
            |it: &Part| it.agent.is_none() && it.recording.header.parent.as_ref() == Some(parent);
        let same = parts.iter().position(|it| is_free(it) && it.recording.prompt == prompt);
        let at = same.or_else(|| parts.iter().position(is_free))?;
        parts[at].agent = Some(request.agent.id.clone());
        Some(at)
    }

    /// The next reply, and what the person said while it was being answered.
    fn next(&self, request: &Request) -> Option<(Reply, Vec<Message>)> {
        let parts = &mut *self.parts.lock();
        let at = self.cast(parts, request)?;
        let names = self.names(parts);
        let recording = &mut parts[at].recording;
        let (text, is_cut) = match request.purpose {
            Purpose::Agent => {
                // A turn that the person began must wait for their request.
                let mut reply =
                    recording.steps.pop_front_if(|step| step.requests.is_empty())?.reply;
                for block in &mut Arc::make_mut(&mut reply.message).content {
                    if let Block::ToolCall(call) = block {
                        call.arguments =
                            rename(&call.arguments, names.iter().map(|(old, new)| (old, new)));
                    }
                }
                let steering = recording.steps.front_mut().filter(|step| !step.begins_turn);
                return Some((
                    reply,
                    steering.map(|it| std::mem::take(&mut it.requests)).unwrap_or_default(),
                ));
            }
            Purpose::Compaction => (
                recording
                    .summaries
                    .pop_front()
                    .unwrap_or_else(|| "No summary was recorded.".into()),
                false,
            ),
            _ => {
                let hash = hex::encode(Sha256::digest(request.messages.first()?.text()));
                let reply = recording.queries.get_mut(&hash)?.pop_front()?;
                (reply.text, reply.cut)
            }
        };
        Some((
            Reply::new(Message::assistant(vec![Block::Text { text }])).with_is_cut(is_cut),
            Vec::new(),
        ))
    }
}

#[async_trait]
impl Provider for Player {
    async fn default_model(&self) -> Result<Option<String>> {
        Ok(None)
    }

    async fn describe(&self, _: Choice) -> Result<Model> {
        Ok(self.model())
    }

    async fn generate(&self, request: Request) -> Result<Reply> {
        let missing = || Code::Limit.error("the recording has no reply for this request");
        let (reply, steering) = self.next(&request).ok_or_else(missing)?;
        for message in steering {
            self.agents.send(&request.agent.id, message, Delivery::Steer).await?;
        }
        Ok(reply)
    }
}

/// Replaces whole names in one pass, the longest first.
fn rename<'a>(text: &str, names: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    let mut found = Vec::new();
    for (from, to) in names {
        let is_whole = |at: &usize| !text[at + from.len()..].starts_with(char::is_alphanumeric);
        let places = text.match_indices(from.as_str()).map(|(at, _)| at).filter(is_whole);
        found.extend(places.map(|at| (at, std::cmp::Reverse(from.len()), to)));
    }
    found.sort();
    let (mut renamed, mut copied) = (String::new(), 0);
    for (at, length, to) in found {
        if at >= copied {
            renamed.extend([&text[copied..at], to]);
            copied = at + length.0;
        }
    }
    renamed + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renames_whole_names_once() {
        let names = [("r", "s"), ("r.1", "s.2"), ("s.2", "never"), ("/work", "/copy/work")];
        let names = names.map(|(from, to)| (from.to_owned(), to.to_owned()));
        let renamed = rename("r.1 r.12 /work/a /works", names.iter().map(|(from, to)| (from, to)));
        assert_eq!(renamed, "s.2 s.12 /copy/work/a /works");
    }
}
