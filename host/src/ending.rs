//! How a task ends, and how a session does.

use dashr_sdk::agents::{Agent, Outcome, Status};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::user::Notice;

use crate::host::Host;
use crate::protocol::{Cause, Ending};
use crate::stored::{self, CutShort};

impl Host {
    /// Waits for the whole tree, unless a turn of the root ends badly first.
    pub(crate) async fn settled(&self) -> Result<Ending> {
        let mut failures = self.failure.subscribe();
        let failed = async { failures.wait_for(Option::is_some).await.map(|it| it.clone()) };
        let settled = async { self.agents().await?.settled(&self.root()?.id, Cancel::new()).await };
        let outcome = tokio::select! {
            biased;
            () = self.closing.cancelled() => return Ok(self.closed().await),
            Ok(failure) = failed => failure,
            outcome = settled => Some(outcome?).filter(|_| self.has_worked.is_set()),
        };
        Ok(self.ending(outcome).await)
    }

    /// Stops the agents, saves their variables and ends their processes. The first cause counts,
    /// and the work goes on if the caller stops waiting.
    pub async fn close(self: &Arc<Self>, cause: Cause) -> Ending {
        if !std::mem::replace(&mut self.now.lock().is_closing, true) {
            tokio::spawn(self.clone().shut_down(cause));
        }
        self.closed().await
    }

    pub(crate) async fn closed(&self) -> Ending {
        self.board.until(|live| live.ending.clone()).await
    }

    /// Runs once the root has stopped, while its log is still open.
    pub(crate) async fn log_ending(self: Arc<Self>, root: Agent) -> Result<()> {
        let Some(outcome) = self.now.lock().cut_short.clone() else { return Ok(()) };
        let logged = stored::last_outcome(&*root.session).await?;
        if logged.is_none_or(|(logged, _)| logged.status != outcome.status) {
            root.session.log(&CutShort(outcome)).await?;
        }
        Ok(())
    }

    async fn shut_down(self: Arc<Self>, cause: Cause) {
        self.closing.cancel();
        let failure = self.failure.borrow().clone();
        let cut_short = self.is_busy().await.then(|| match &cause {
            Cause::Limit(error) => Outcome::new(Status::Limit).with_error(error.clone()),
            Cause::Done => failure.unwrap_or(Outcome::new(Status::Interrupted)),
            Cause::Stopped => Outcome::new(Status::Interrupted),
        });
        let is_complete = cut_short.is_none() && self.failure.borrow().is_none();
        self.now.lock().cut_short.clone_from(&cut_short);
        if self.options().keeps_processes
            && is_complete
            && cause == Cause::Done
            && let Err(error) = self.keep_processes().await
        {
            self.launch.ctx.emit(Notice::warning(format!("no process is kept: {error}"))).await;
        }
        self.launch.close().await;
        let ending = self.ending(cut_short.or_else(|| self.failure.borrow().clone())).await;
        self.now.lock().listener = None;
        self.board.close(ending).await;
    }

    async fn keep_processes(&self) -> Result<()> {
        self.launch.service::<dyn Sandbox>().await?.keep_processes().await
    }

    /// The ending with this outcome, or else with the one that the log has.
    async fn ending(&self, outcome: Option<Outcome>) -> Ending {
        let (session, (logged, value)) = match self.root() {
            Ok(root) => {
                let last = stored::last_outcome(&*root.session).await;
                (root.id, last.ok().flatten().unzip())
            }
            Err(_) => Default::default(),
        };
        let outcome = outcome.or(logged).unwrap_or(Outcome::new(Status::Interrupted));
        let value = value.flatten().filter(|_| outcome.status == Status::Completed);
        Ending { session, outcome, value, agents: self.board.lock().usage() }
    }
}
