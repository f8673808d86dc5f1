//! Gets a key from a shell line of the person's own.

use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use dashr_sdk::text;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Long enough for a person to unlock a password manager.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// Several times the longest token that a gateway issues.
const MAX_KEY_BYTES: usize = 16 << 10;

/// A key without the space around it, if it can go in a header.
pub fn plain_key(text: &str) -> Option<String> {
    let key = text.trim_start_matches('\u{feff}').trim();
    let is_plain = key.bytes().all(|byte| byte.is_ascii_graphic());
    (is_plain && (1..=MAX_KEY_BYTES).contains(&key.len())).then(|| key.to_owned())
}

/// It runs unconfined, so not in the workspace, where the model could plant what it loads.
pub async fn run(ctx: &Context, account: &str, line: &str, home: &Utf8Path) -> Result<String> {
    let folder = home.ancestors().find(|folder| folder.is_dir()).map(Utf8Path::to_owned);
    let mut process = Process::new("sh")
        .with_args(vec!["-c".into(), line.into()])
        .with_cwd(folder)
        .with_unconfined(true);
    // The sandbox sees to it that the command ends with the launcher.
    if let Some(sandbox) = ctx.optional::<dyn Sandbox>().await? {
        process = sandbox.wrap(process).await?.with_env_remove(Vec::new());
    }
    let why = match tokio::time::timeout(TIME_LIMIT, output(&process)).await {
        Ok(Ok(Ok(key))) => return Ok(key),
        Ok(Ok(Err(why))) => why,
        Ok(Err(error)) => format!("could not start ({error})"),
        Err(_) => format!("did not end within {} s", TIME_LIMIT.as_secs()),
    };
    let remedy = "try it in a shell, where it must print the key alone";
    Err(Code::Config.error(format!("the `key_command` of {account} {why}; {remedy}")))
}

/// The key, or what the command did instead. What it printed on stdout is never repeated.
async fn output(process: &Process) -> std::io::Result<Result<String, String>> {
    let mut child = tokio::process::Command::from(process.command())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let (stdout, stderr) =
        tokio::join!(start_of(child.stdout.take()), start_of(child.stderr.take()));
    let status = child.wait().await?;
    Ok(match status.success() {
        true => plain_key(&stdout).ok_or_else(|| "printed no key, or more than a key".into()),
        false => Err(format!("failed ({status}): {}", text::inert(&text::headline(&stderr, 300)))),
    })
}

async fn start_of(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        // A pipe that breaks has said all that it will.
        drop(pipe.take(2 * MAX_KEY_BYTES as u64).read_to_end(&mut bytes).await);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
