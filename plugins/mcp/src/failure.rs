//! Why a connection failed, in words for a person.

use std::collections::VecDeque;
use std::error::Error;
use std::time::Duration;

use dashr_sdk::Latch;
use dashr_sdk::prelude::Arc;
use dashr_sdk::text::{headline, inert};
use parking_lot::Mutex;
use rmcp::service::ClientInitializeError as Start;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;

use crate::config::Endpoint;

type Http = StreamableHttpError<reqwest::Error>;

const KEPT_BYTES: usize = 1_000;
/// How long a server that has failed gets to finish what it is writing.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// The end of what a server wrote to stderr, which usually says why it died.
#[derive(Clone, Default)]
pub struct Stderr {
    tail: Arc<Mutex<VecDeque<u8>>>,
    ended: Latch,
}

impl Stderr {
    /// Reads until the process ends, so that a talkative server never blocks.
    pub fn of(mut pipe: ChildStderr) -> Self {
        let stderr = Self::default();
        let (tail, ended) = (stderr.tail.clone(), stderr.ended.guard());
        tokio::spawn(async move {
            let (_ended, mut buffer) = (ended, vec![0; 8192]);
            while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
                let mut tail = tail.lock();
                tail.extend(&buffer[..count]);
                let excess = tail.len().saturating_sub(KEPT_BYTES);
                tail.drain(..excess);
            }
        });
        stderr
    }

    /// For a server that is not our process.
    pub fn none() -> Self {
        let stderr = Self::default();
        stderr.ended.set();
        stderr
    }

    /// The server's own last words, or else the deepest cause of the error.
    pub async fn explain(
        &self,
        endpoint: &Endpoint,
        error: &(dyn Error + Sync + 'static),
    ) -> String {
        drop(tokio::time::timeout(LAST_WORDS, self.ended.wait()).await);
        let tail = String::from_utf8_lossy(self.tail.lock().make_contiguous()).into_owned();
        if !tail.trim().is_empty() {
            return format!("its last words were: {}", inert(tail.trim()));
        }
        let cause = match endpoint {
            // The address may hold a key.
            Endpoint::Http { url, .. } => {
                cause(error).replace(url.as_str(), url.host_str().unwrap_or_default())
            }
            Endpoint::Stdio(_) => cause(error),
        };
        inert(&headline(&cause, 400))
    }
}

/// The library's own messages name Rust types, and two of its errors hide their source.
fn cause(error: &(dyn Error + 'static)) -> String {
    match (error.downcast_ref::<Start>(), error.downcast_ref::<Http>()) {
        (Some(Start::TransportError { error, .. }), _) => cause(error),
        (Some(Start::JsonRpcError(refusal)), _) => format!("it says: {}", refusal.message),
        (Some(Start::ConnectionClosed(_)), _) => "it closed the connection".into(),
        (Some(Start::ExpectedInitResponse(_) | Start::ExpectedInitResult(_)), _) => {
            "its first answer is not that of an MCP server".into()
        }
        (_, Some(Http::Client(error))) => cause(error),
        (_, Some(Http::UnexpectedServerResponse(said))) => {
            format!("it answered {}", said.trim_end_matches([':', ' ']))
        }
        (_, Some(Http::UnexpectedContentType(kind))) => format!(
            "it answered with {}, which is not MCP; check its `url`",
            kind.as_deref().unwrap_or("no content type")
        ),
        _ => error.source().map_or_else(|| error.to_string(), cause),
    }
}
