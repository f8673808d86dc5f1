//! The task: an argument, standard input, or both.

use std::io::{IsTerminal, Read, Write};
use std::time::Duration;

use dashr_host::protocol::{Input, Request, Status};
use dashr_host::{Binding, Client};
use dashr_sdk::prelude::*;
use dashr_sdk::text::{self, Undecodable};

use crate::diagnostics::{self, usage};

/// Piped input that is longer than this becomes a variable, and stays out of the context.
const MAX_INLINE: usize = 50_000;
/// A prompt that is longer than this fits no model's window.
const MAX_PROMPT: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Task {
    pub text: String,
    images: Vec<Utf8PathBuf>,
    /// The start of piped input that is too long for the prompt. The rest is still unread.
    overflow: Option<Vec<u8>>,
}

impl Task {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new(), overflow: None }
    }

    pub fn with_images(self, images: Vec<Utf8PathBuf>) -> Self {
        Self { images, ..self }
    }

    pub async fn read(prompt: Option<String>) -> Result<Self> {
        let task = match prompt.filter(|prompt| prompt != "-") {
            Some(prompt) if std::io::stdin().is_terminal() => Self::new(prompt),
            Some(prompt) => {
                let waiting = "waiting for piped input to end; if there is none, add < /dev/null";
                match read_stdin(MAX_INLINE, waiting).await? {
                    start if start.len() > MAX_INLINE => {
                        text::Decoder::default().decode(&start, false).map_err(not_text)?;
                        Self { overflow: Some(start), ..Self::new(prompt) }
                    }
                    piped => Self::new(format!("{prompt}\n\n{}", decode(&piped)?).trim_end()),
                }
            }
            None => {
                match read_stdin(MAX_PROMPT, "waiting for the task on stdin; end it with Ctrl-D")
                    .await?
                {
                    long if long.len() > MAX_PROMPT => {
                        return Err(usage(
                            "the task is over 16 MiB; give a short PROMPT, and pipe the rest beside it",
                        ));
                    }
                    piped => Self::new(decode(&piped)?.trim_end()),
                }
            }
        };
        if task.text.trim().is_empty() {
            return Err(usage("the task is empty; try: dashr run 'Explain this project'"));
        }
        Ok(task)
    }

    /// Gives the agent any long input, and returns the request.
    pub async fn hand_over(self, client: &Client) -> Result<Input> {
        let input = Input { images: self.images, ..Input::new(self.text) };
        let Some(start) = self.overflow else { return Ok(input) };
        let Status { folder, .. } = client.ask(Request::Status).await?;
        let save = move || {
            let mut file =
                tempfile::Builder::new().prefix("stdin-").suffix(".txt").tempfile_in(folder)?;
            file.write_all(&start)?;
            std::io::copy(&mut std::io::stdin().lock(), &mut file)?;
            Utf8PathBuf::try_from(file.keep()?.1).map_err(std::io::Error::other)
        };
        let saved = tokio::task::spawn_blocking(save).await?;
        let path = saved
            .map_err(|error| Code::Failed.error(format!("cannot save the piped input: {error}")))?;
        client.ask::<()>(Request::Bind(Binding { name: "stdin".into(), path })).await?;
        Ok(input)
    }
}

/// The JSON in the file of `--output-schema`.
pub fn schema(path: &str) -> Result<Value, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read it: {error}"))?;
    let text = text::decode(&bytes).map_err(|error| error.to_string())?;
    text.parse().map_err(|error| format!("it is not JSON: {error}"))
}

/// Reads to the end, or to one byte past `limit`.
async fn read_stdin(limit: usize, waiting: &str) -> Result<Vec<u8>> {
    let mut reading = tokio::task::spawn_blocking(move || {
        let mut bytes = Vec::new();
        std::io::stdin().lock().take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let bytes = match tokio::time::timeout(PATIENCE, &mut reading).await {
        Ok(bytes) => bytes,
        Err(_) => {
            diagnostics::line(waiting);
            reading.await
        }
    };
    bytes?.map_err(|error| usage(format!("cannot read stdin: {error}")))
}

fn decode(bytes: &[u8]) -> Result<String> {
    Ok(text::decode(bytes).map_err(not_text)?.replace("\r\n", "\n"))
}

fn not_text(error: Undecodable) -> Error {
    usage(format!("cannot use stdin: {error}"))
}
