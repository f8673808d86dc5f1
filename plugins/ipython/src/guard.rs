//! Takes a kernel's questions about what its cell is about to do, and puts them to the listeners.

use std::sync::OnceLock;

use dashr_sdk::CancelGuard;
use dashr_sdk::agents::Agent;
use dashr_sdk::guard::{Attempt, Watching};
use dashr_sdk::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::output::short_id;

const MAX_REQUEST_BYTES: u64 = 64 << 20;

/// One kernel's socket, which is made when a listener first wants it.
#[derive(Default)]
pub struct Guard(OnceLock<(Utf8PathBuf, CancelGuard)>);

#[derive(Deserialize)]
struct Request {
    cwd: Utf8PathBuf,
    command: Option<String>,
    file: Option<Utf8PathBuf>,
}

impl Guard {
    /// Where the agent's next cell must ask, if anybody wants to be asked.
    pub async fn address(
        &self,
        ctx: &Context,
        agent: &Agent,
        scratch: &Utf8Path,
    ) -> Result<Option<&Utf8Path>> {
        let ctx = ctx.within(&agent.scope);
        if ctx.serial(Watching::new(agent.clone())).await?.is_none() {
            return Ok(None);
        }
        if self.0.get().is_none() {
            let (path, stop) = (scratch.join(format!("guard-{}", short_id())), Cancel::new());
            let (listener, agent) = (UnixListener::bind(&path)?, agent.clone());
            self.0.get_or_init(|| (path, stop.guard()));
            tokio::spawn(async move {
                while let Ok(Ok((link, _))) = stop.run(listener.accept()).await {
                    tokio::spawn(answer(ctx.clone(), agent.clone(), link, stop.child()));
                }
            });
        }
        Ok(self.0.get().map(|(path, _)| path.as_path()))
    }
}

/// An interrupted cell closes the socket, which withdraws any question.
async fn answer(ctx: Context, agent: Agent, mut link: UnixStream, cancel: Cancel) -> Result<()> {
    let (input, mut output) = link.split();
    let (mut input, mut line) = (BufReader::new(input.take(MAX_REQUEST_BYTES)), String::new());
    cancel.run(input.read_line(&mut line)).await??;
    let Request { cwd, command, file } = serde_json::from_str(&line)?;
    let attempt = Attempt::new(agent, cwd).with_command(command).with_file(file);
    let _withdrawal = cancel.guard();
    let judging = ctx.waterfall(attempt.with_cancel(cancel), Callback::new(|_| async { Ok(()) }));
    tokio::select! {
        verdict = judging => Ok(output.write_all(format!("{}\n", json!(verdict.err())).as_bytes()).await?),
        _ = input.read_u8() => Ok(()),
    }
}
