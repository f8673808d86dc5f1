//! What passes between the view, which never waits, and the driver, which is the host's client.

use dashr_host::protocol::{Commanded, Input, Update};
use dashr_sdk::commands::Completions;
use dashr_sdk::prelude::*;
use dashr_sdk::user::{Notice, Question};
use tempfile::NamedTempFile;
use tokio::sync::{mpsc, oneshot};

/// What the view is told.
pub enum News {
    /// Another session is in front, which works in this folder. Its past follows.
    Opened(Utf8PathBuf),
    Update(Update),
    Ask(Ask),
    /// Whoever asked a question may have stopped waiting.
    Withdrawn,
    /// A slash command has ended.
    Done(Result<Box<Commanded>>),
    /// The workspace's files, for completion.
    Files(Vec<String>),
    /// How this text, which ended at the cursor, could go on.
    Completed(String, Completions),
    /// A queued message has been taken back, and may be meant to go again at once.
    TakenBack {
        text: String,
        is_resent: bool,
    },
    /// The clipboard's picture, if it has one.
    Pasted(Option<NamedTempFile>),
    /// The driver has stopped.
    Closed,
}

/// What the driver is told.
pub enum Order {
    Send(Input),
    Command(Input, Cancel),
    /// Completes a command, for the text before the cursor.
    Complete(Input, String),
    TakeBack {
        agent: String,
        seq: u64,
        is_resent: bool,
    },
    /// Stops the turn of this child, or else the root's.
    Interrupt(Option<String>),
    /// Asks the person what is to become of the work that this names, and leaves if they say so.
    ConfirmLeaving(String),
}

/// How the UI parts from its session.
#[derive(Clone, Copy, PartialEq)]
pub enum Parting {
    /// The session ends.
    Quit,
    /// It ends, unless another client is watching it.
    Leave,
    /// It goes on.
    Detach,
}

/// A question that waits for its answer. Dropping it dismisses the question.
pub struct Ask {
    /// Its `agent` is empty if the UI or the host itself asks.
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
        self.tell(News::Update(Update::Notice(Notice::new(text)))).await;
    }

    pub async fn warn(&self, text: impl Into<String>) {
        self.tell(News::Update(Update::Notice(Notice::warning(text)))).await;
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

    pub async fn put(&self, question: Question, is_secret: bool) -> Result<String> {
        let (reply, answer) = oneshot::channel();
        self.tell(News::Ask(Ask { question, is_secret, reply })).await;
        // The view is woken after `answer` has been dropped, so that it finds the channel closed.
        let _wake = Wake(self);
        let answer = answer;
        answer.await.map_err(|_| Code::Cancelled.error("the user dismissed the question"))
    }
}

struct Wake<'a>(&'a Ui);

impl Drop for Wake<'_> {
    fn drop(&mut self) {
        // If the queue is full, the view is awake already.
        drop(self.0.0.try_send(News::Withdrawn));
    }
}
