//! Runs git on a store, out of reach of any configuration but ours.

use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

/// Far more than a workspace within the limits needs.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Git {
    pub sandbox: Handle<dyn Sandbox>,
    pub program: Utf8PathBuf,
    pub store: Utf8PathBuf,
    pub work_tree: Utf8PathBuf,
    pub index: Utf8PathBuf,
}

/// The first git on `PATH` that is not the agent's to replace, as it runs unconfined.
pub fn find(workspace: &Utf8Path) -> Result<Utf8PathBuf> {
    let path = std::env::var("PATH").unwrap_or_default();
    let folders = path.split(':').map(Utf8Path::new).filter(|folder| folder.is_absolute());
    let is_safe = |program: &Utf8PathBuf| workspace == "/" || !program.starts_with(workspace);
    let programs = folders.map(|folder| folder.join("git")).filter(is_safe);
    let mut real = programs.filter_map(|program| program.canonicalize_utf8().ok());
    real.find(|program| program.is_file() && is_safe(program))
        .ok_or_else(|| Code::Unavailable.error("git is not on PATH; install it"))
}

impl Git {
    pub async fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.head(args, input, u64::MAX).await
    }

    /// The first `limit` bytes of git's output. Once it has printed that much it is stopped.
    pub async fn head(&self, args: &[&str], input: &[u8], limit: u64) -> Result<Vec<u8>> {
        let mut command = Command::from(self.sandbox.wrap(self.process(args)).await?.command());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn()?;
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(Code::Failed.error("git has no pipes"));
        };
        let mut output = Vec::new();
        // If git stops reading, its exit status says why.
        let feed = async move { drop(stdin.write_all(input).await) };
        let read = async { stdout.take(limit).read_to_end(&mut output).await };
        let all = async { tokio::join!(feed, read, child.wait_with_output()) };
        let ((), length, ended) = tokio::time::timeout(PATIENCE, all)
            .await
            .map_err(|_| Code::Failed.error(format!("git {} did not finish", args[0])))?;
        let ended = ended?;
        if length? as u64 == limit || ended.status.success() {
            return Ok(output);
        }
        let said = dashr_sdk::text::headline(&String::from_utf8_lossy(&ended.stderr), 300);
        Err(Code::Failed.error(format!("git {} failed ({}): {said}", args[0], ended.status)))
    }

    fn process(&self, args: &[&str]) -> Process {
        let env = [
            ("GIT_DIR", self.store.as_str()),
            ("GIT_WORK_TREE", self.work_tree.as_str()),
            ("GIT_INDEX_FILE", self.index.as_str()),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            // A git from before 2.32 finds the user's config only through these.
            ("HOME", self.store.as_str()),
            ("XDG_CONFIG_HOME", self.store.as_str()),
            // Git frees zlib's buffers after each file, and glibc would return them to the system.
            ("MALLOC_TOP_PAD_", "4194304"),
            ("MALLOC_TRIM_THRESHOLD_", "67108864"),
        ];
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let foreign =
            inherited.filter(|name| name.starts_with("GIT_") && env.iter().all(|it| it.0 != name));
        Process::new(self.program.as_str())
            .with_args(args.iter().map(|arg| (*arg).to_owned()).collect())
            .with_env_remove(foreign.collect())
            .with_env(env.map(|(name, value)| (name.to_owned(), value.to_owned())).into())
            .with_cwd(self.work_tree.clone())
            .with_unconfined(true)
    }
}

/// Paths as git reads them with `-z`.
pub fn joined<'a>(paths: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.iter().copied().chain([0])).collect()
}

/// The fields of what git wrote with `-z`.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}
