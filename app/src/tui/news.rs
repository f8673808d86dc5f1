//! What passes between the view, which never waits, and the driver, which calls the services.

use dashr_sdk::agents::events::Streamed;
use dashr_sdk::agents::{Agent, Delivery};
use dashr_sdk::kernels::Variable;
use dashr_sdk::llm::{Model, Spent};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Policy;
use dashr_sdk::sessions::{Appended, Logged};
use dashr_sdk::user::{Notice, Question, User};
use tokio::sync::{mpsc, oneshot};

/// What the view is told.
pub enum News {
    /// A session is in front, with these events behind it.
    Opened {
        id: String,
        past: Vec<Logged>,
    },
    Child(Agent),
    Appended(Appended),
    Streamed(Streamed),
    Spent(Spent),
    Notice(Notice),
    Facts(Box<Facts>),
    Ask(Ask),
    /// Whoever asked a question may have stopped waiting.
    Withdrawn,
    /// A slash command has ended.
    Done(Result<String>),
    /// Text for the person to edit and send.
    Draft(String),
    /// The workspace's files, for completion.
    Files(Vec<String>),
    /// The driver has stopped.
    Closed,
}

/// What the driver is told.
pub enum Order {
    Send(String, Delivery),
    Command { name: String, arguments: String, cancel: Cancel },
    Interrupt,
}

/// What only the services know of the agent in front.
#[derive(Default)]
pub struct Facts {
    pub model: Option<Model>,
    pub policy: Option<Policy>,
    /// The size of the next request, in tokens, if a row measures that.
    pub context: Option<u64>,
    pub variables: Vec<Variable>,
    pub commands: Vec<Offer>,
}

/// A slash command in a menu.
#[derive(Clone)]
pub struct Offer {
    pub name: String,
    pub usage: String,
    pub description: String,
}

/// A question that waits for its answer. Dropping it dismisses the question.
pub struct Ask {
    /// Its `agent` is empty if the UI itself asks.
    pub question: Question,
    pub is_secret: bool,
    pub reply: oneshot::Sender<String>,
}

/// The way to the view, and so to the person.
#[derive(Clone)]
pub struct Ui(pub mpsc::Sender<News>);

impl Ui {
    /// Waits while the view is behind. Once the view is gone, news is of no use to anybody.
    pub async fn tell(&self, news: News) {
        drop(self.0.send(news).await);
    }

    pub async fn say(&self, text: impl Into<String>) {
        self.tell(News::Notice(Notice::new(text))).await;
    }

    /// The index of the option that the person chooses.
    pub async fn choose(&self, text: &str, options: Vec<String>) -> Result<usize> {
        let answer = self.put(Question::new("", text).with_options(options.clone()), false).await?;
        options.iter().position(|option| *option == answer).ok_or_else(Error::cancelled)
    }

    /// What the person types.
    pub async fn read(&self, text: &str, is_secret: bool) -> Result<String> {
        self.put(Question::new("", text).with_open_ended(true), is_secret).await
    }

    async fn put(&self, question: Question, is_secret: bool) -> Result<String> {
        let (reply, answer) = oneshot::channel();
        self.tell(News::Ask(Ask { question, is_secret, reply })).await;
        // The view is woken after `answer` has been dropped, so that it finds the channel closed.
        let _wake = Wake(self);
        let answer = answer;
        answer.await.map_err(|_| Code::Cancelled.error("the user dismissed the question"))
    }
}

#[async_trait]
impl User for Ui {
    async fn is_present(&self) -> Result<bool> {
        Ok(true)
    }

    async fn ask(&self, question: Question, cancel: Cancel) -> Result<String> {
        cancel.run(self.put(question, false)).await?
    }
}

struct Wake<'a>(&'a Ui);

impl Drop for Wake<'_> {
    fn drop(&mut self) {
        // If the queue is full, the view is awake already.
        drop(self.0.0.try_send(News::Withdrawn));
    }
}
