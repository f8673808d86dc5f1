//! Runs one hook's command.

use std::process::Stdio;
use std::time::Duration;

use dashr_conventions::substitute;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{Hooks, Ready};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// What a hook leaves running may keep its pipes open.
const LAST_OUTPUT: Duration = Duration::from_millis(100);

pub struct Ended {
    /// Nothing, if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Dropping this ends the command, with all that it has started.
pub async fn run(hooks: &Hooks, ready: &Ready, input: &str) -> Result<Ended> {
    let hook = &ready.hook;
    let mut variables = hooks.env.clone();
    variables.insert("CLAUDE_PROJECT_DIR".into(), ready.project.to_string());
    // A shell cannot expand a name that has a dot.
    let (dotted, env) = variables.clone().into_iter().partition(|(name, _)| name.contains('.'));
    let process = match &hook.args {
        None => {
            Process::new("bash").with_args(vec!["-c".into(), substitute(&hook.command, &dotted)])
        }
        Some(args) => Process::new(substitute(&hook.command, &variables))
            .with_args(args.iter().map(|it| substitute(it, &variables)).collect()),
    };
    let process = process.with_env(env).with_unconfined(true);
    let wrapped = hooks.ctx.service::<dyn Sandbox>().await?.wrap(process).await?;
    let mut command = tokio::process::Command::from(wrapped.command());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;

    let (stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let feeding = async {
        // A hook need not read its input.
        stdin?.write_all(input.as_bytes()).await.ok()
    };
    let talking = async { tokio::join!(feeding, keep(out, &mut stdout), keep(err, &mut stderr)) };
    let lingering = async {
        drop(child.wait().await);
        tokio::time::sleep(LAST_OUTPUT).await;
    };
    let limit = hook.timeout.unwrap_or(match hook.event {
        "SessionEnd" => 10.0,
        "UserPromptSubmit" => 30.0,
        _ => 600.0,
    });
    let deadline = tokio::time::Instant::now() + Duration::from_secs_f64(limit.min(1e7));
    let late = |_| Code::Failed.error(format!("it ran for over {limit} s, and was stopped"));
    let ending = async {
        tokio::select! {
            _ = talking => {}
            () = lingering => {}
        }
    };
    tokio::time::timeout_at(deadline, ending).await.map_err(late)?;
    let code = tokio::time::timeout_at(deadline, child.wait()).await.map_err(late)??.code();
    let [stdout, stderr] =
        [stdout, stderr].map(|it| String::from_utf8_lossy(&it).trim().to_owned());
    Ok(Ended { code, stdout, stderr })
}

/// Reads on past the limit, so that the hook never blocks.
async fn keep(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) -> Option<u64> {
    let mut start = pipe?.take(MAX_OUTPUT_BYTES);
    while start.read_buf(kept).await.ok()? > 0 {}
    tokio::io::copy(&mut start.into_inner(), &mut tokio::io::sink()).await.ok()
}
