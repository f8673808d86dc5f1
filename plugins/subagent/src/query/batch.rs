//! Gets the answers of one call: from the cache, from those that are kept, or from the model.

use dashr_sdk::Latch;
use dashr_sdk::llm::{
    Advice, Llm, Model, Preamble, Problem, Purpose, Reply, Request, Setback, Usage,
};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::subagents::QueryReply;
use dashr_sdk::tools::Call;
use futures::StreamExt;
use sha2::{Digest, Sha256};

use super::Question;
use super::cache::Cache;
use super::kept::Kept;
use super::list::List;
use crate::answer::{self, RETRIES, Shape};

/// How many prompts of one call are under way at once. The tree's own limit on requests is lower
/// by default, and this keeps a long list from filling its queue.
const IN_FLIGHT: usize = 64;

/// All of a question but its prompt.
pub struct Form {
    model: Model,
    preamble: Arc<Preamble>,
    shape: Option<Arc<Shape>>,
    hash: Sha256,
}

pub struct Prompt {
    text: String,
    sha256: String,
    pub question: Question,
}

pub struct Batch<'a> {
    pub llm: &'a dyn Llm,
    pub call: &'a Call,
    pub form: Form,
    pub kept: &'a Kept,
    pub list: &'a List,
    pub cache: Option<&'a Cache>,
}

impl Form {
    pub fn new(model: Model, system: Option<String>, schema: Option<Value>) -> Result<Self> {
        let mut identity = json!([model.id(), model.effort, system, schema]);
        identity.sort_all_objects();
        let shape = Shape::compile(schema)?;
        let system: Vec<_> =
            system.into_iter().chain(shape.iter().map(|it| it.instruction())).collect();
        let preamble = Arc::new(Preamble::new().with_system(system.join("\n\n")));
        Ok(Self { model, preamble, shape, hash: Sha256::new_with_prefix(identity.to_string()) })
    }

    pub fn prompt(&self, text: String) -> Prompt {
        let sha256 = hex::encode(Sha256::digest(&text));
        let hash = self.hash.clone().chain_update(&sha256).finalize();
        Prompt { text, sha256, question: std::array::from_fn(|at| hash[at]) }
    }

    /// The value of an answer, or why it does not fit.
    fn value(&self, answer: &str) -> Result<Value, String> {
        self.shape.as_ref().map_or_else(|| Ok(answer.into()), |shape| shape.check(answer))
    }
}

impl Batch<'_> {
    pub async fn ask_all(&self, prompts: Vec<Prompt>) -> Vec<Result<Value>> {
        let asked =
            futures::stream::iter(prompts).enumerate().map(|(position, prompt)| async move {
                let answer = self.answer(prompt).await;
                match &answer {
                    Err(error) if error.code == Code::Cancelled => {}
                    Err(error) if dooms_all(error) => self.list.give_up(error),
                    answer => self.kept.progress.count(answer.is_ok()).await,
                }
                (position, answer)
            });
        let mut answers: Vec<_> = asked.buffer_unordered(IN_FLIGHT).collect().await;
        answers.sort_unstable_by_key(|(position, _)| *position);
        answers.into_iter().map(|(_, answer)| answer).collect()
    }

    async fn answer(&self, prompt: Prompt) -> Result<Value> {
        if prompt.text.trim().is_empty() {
            return Err(Code::InvalidArgs.error("a prompt is empty"));
        }
        let text = match self.cache {
            Some(cache) => self.through(cache, prompt).await?,
            None => self.kept_or_new(prompt).await?,
        };
        self.form.value(&text).map_err(|fault| answer::never_fitted(&fault, &text))
    }

    async fn through(&self, cache: &Cache, prompt: Prompt) -> Result<String> {
        let question = prompt.question;
        let _only_asker = self.call.cancel.run(cache.reserve(question)).await?;
        if let Some(text) = cache.get(question).await? {
            // A replay has no cache, and finds its answers in the log.
            let record = QueryReply::new(prompt.sha256, &text, Usage::new());
            return self.call.agent.session.log(&record).await.map(|_| text);
        }
        let text = self.kept_or_new(prompt).await?;
        cache.put(question, &text).await.map(|()| text)
    }

    async fn kept_or_new(&self, prompt: Prompt) -> Result<String> {
        if let Some(seq) = self.call.cancel.run(self.list.take_kept(prompt.question)).await? {
            return self.kept.text(seq).await;
        }
        let mut messages = vec![Arc::new(Message::user("llm-query", prompt.text))];
        let mut retries = RETRIES;
        loop {
            let reply = self.generate(messages.clone()).await?;
            let text = reply.message.text();
            let fault = self.form.value(&text).err();
            let is_answer = !reply.is_cut && fault.is_none();
            let record = QueryReply::new(&prompt.sha256, &text, reply.usage)
                .with_cut(reply.is_cut)
                .with_question(is_answer.then(|| hex::encode(prompt.question)));
            let seq = self.call.agent.session.log(&record).await?;
            match self.form.shape.as_ref().zip(fault) {
                _ if reply.is_cut => {
                    return Err(Code::Failed
                        .error("the output limit cut the answer; ask for a shorter one"));
                }
                None => {
                    self.list.hold(prompt.question, seq);
                    return Ok(text);
                }
                Some((_, fault)) if retries == 0 => {
                    return Err(answer::never_fitted(&fault, &text));
                }
                Some((shape, fault)) => {
                    let correction = Message::user("llm-query", shape.correction(&fault));
                    messages.extend([reply.message, Arc::new(correction)]);
                }
            }
            retries -= 1;
        }
    }

    /// Once the list is doomed a request that still waits is dropped. One that was sent is paid for.
    async fn generate(&self, messages: Vec<Arc<Message>>) -> Result<Reply> {
        let Form { model, preamble, .. } = &self.form;
        let (agent, sent) = (self.call.agent.clone(), Latch::new());
        let on_delta = Callback::with(sent.clone(), |sent, _| async move {
            sent.set();
            Ok(())
        });
        let request =
            Request::new(agent, Purpose::Query, model.clone(), preamble.clone(), messages);
        let doomed_unsent = async {
            self.list.doomed.wait().await;
            if sent.is_set() {
                std::future::pending().await
            }
        };
        let reply = tokio::select! {
            biased;
            () = doomed_unsent => Err(Error::cancelled()),
            reply = self.llm.generate(request.with_on_delta(on_delta), self.call.cancel.clone()) => reply,
        };
        reply.map_err(|error| match error.code {
            Code::Overflow => Code::TooLarge.error(format!(
                "the prompt does not fit the model's window of {} tokens; cut the text into smaller pieces",
                model.context_window
            )),
            _ => error,
        })
    }
}

/// Whether every other prompt would fail as this one has.
fn dooms_all(error: &Error) -> bool {
    let problem = Advice::of(error).map(|advice| advice.problem);
    matches!(error.code, Code::Limit | Code::Config)
        || matches!(Setback::of(error).status, Some(401 | 402))
        || matches!(problem, Some(Problem::NoKey | Problem::KeyRefused | Problem::NoCredit))
}
