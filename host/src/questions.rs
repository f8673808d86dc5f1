//! The session's one `user`. A question waits on the board, and any client can answer it.

use dashr_sdk::prelude::*;
use dashr_sdk::user::{Question, User};
use tokio::sync::oneshot;

use crate::Nobody;
use crate::board::Board;

pub struct Questions {
    pub board: Arc<Board>,
    pub is_attended: bool,
}

pub struct Open {
    pub question: Question,
    asker: oneshot::Sender<Result<String>>,
}

/// Takes a question off the board, however its asker stops waiting.
struct Withdrawal<'a>(&'a Board, u64);

impl Questions {
    pub fn answer(&self, id: u64, answer: Result<String>) -> Result<()> {
        let gone = || Code::NotFound.error("that question is no longer asked");
        self.board.change(|live| {
            let Question { options, open_ended, .. } =
                &live.questions.get(&id).ok_or_else(gone)?.question;
            let is_choice = !open_ended && !options.is_empty();
            if is_choice && answer.as_ref().is_ok_and(|answer| !options.contains(answer)) {
                let options = options.join(", ");
                return Err(Code::InvalidArgs.error(format!("answer with one of: {options}")));
            }
            drop(live.questions.remove(&id).map(|open| open.asker.send(answer)));
            Ok(())
        })
    }
}

#[async_trait]
impl User for Questions {
    async fn is_present(&self) -> Result<bool> {
        Ok(self.is_attended)
    }

    async fn ask(&self, question: Question, cancel: Cancel) -> Result<String> {
        if !self.is_attended {
            return Nobody.ask(question, cancel).await;
        }
        let (assumed, (asker, answer)) = (question.assumed.clone(), oneshot::channel());
        let unwatched = self.board.until(|live| assumed.clone().filter(|_| live.answerers == 0));
        let answered = async {
            let id = self.board.change(|live| {
                let id = live.number();
                live.questions.insert(id, Open { question, asker });
                id
            });
            let _withdrawal = Withdrawal(&self.board, id);
            cancel.run(answer).await?.map_err(|_| Error::cancelled())?
        };
        tokio::select! {
            biased;
            assumed = unwatched => Ok(assumed),
            answer = answered => answer,
        }
    }
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0.change(|live| live.questions.remove(&self.1));
    }
}
