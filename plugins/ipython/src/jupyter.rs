//! The shell channel of the Jupyter protocol: signed messages over ZeroMQ.

use bytes::Bytes;
use dashr_sdk::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use sha2::Sha256;
use uuid::Uuid;
use zeromq::{DealerSocket, Socket, SocketRecv, SocketSend, ZmqMessage};

const DELIMITER: &[u8] = b"<IDS|MSG>";
const PROTOCOL: &str = "5.4";

pub struct Shell {
    socket: DealerSocket,
    signer: Hmac<Sha256>,
    session: String,
}

#[derive(Deserialize)]
struct Header {
    msg_id: String,
}

impl Shell {
    /// Connects to a socket that is already bound, as a retry would cost 50 ms.
    pub async fn connect(path: &Utf8Path, key: &str) -> Result<Self> {
        let mut socket = DealerSocket::new();
        socket.connect(&format!("ipc://{path}")).await.map_err(broken)?;
        let signer = Hmac::new_from_slice(key.as_bytes()).map_err(broken)?;
        Ok(Self { socket, signer, session: Uuid::new_v4().to_string() })
    }

    /// Runs code, and returns the content of its reply. This never ends if the kernel dies.
    pub async fn execute<R: DeserializeOwned>(&mut self, code: &str, metadata: Value) -> Result<R> {
        let id = Uuid::new_v4().to_string();
        let header = json!({
            "msg_id": id,
            "msg_type": "execute_request",
            "session": self.session,
            "username": "dashr",
            "version": PROTOCOL,
        });
        let content = json!({
            "code": code,
            "silent": false,
            "store_history": false,
            "allow_stdin": false,
            "stop_on_error": false,
        });
        let parts = [header, json!({}), metadata, content].map(|it| Bytes::from(it.to_string()));
        let mut message = ZmqMessage::from(Bytes::from_static(DELIMITER));
        message.push_back(hex::encode(self.sign(&parts).finalize().into_bytes()).into());
        parts.into_iter().for_each(|part| message.push_back(part));
        self.socket.send(message).await.map_err(broken)?;
        loop {
            let frames = self.socket.recv().await.map_err(broken)?.into_vec();
            let (parent, content) =
                self.verify(&frames).ok_or_else(|| broken("a bad signature"))?;
            if serde_json::from_slice::<Header>(parent).is_ok_and(|parent| parent.msg_id == id) {
                return serde_json::from_slice(content).map_err(broken);
            }
        }
    }

    /// The parent header and the content of a message that was signed with our key.
    fn verify<'a>(&self, frames: &'a [Bytes]) -> Option<(&'a Bytes, &'a Bytes)> {
        let start = frames.iter().position(|frame| frame == DELIMITER)? + 1;
        let (signature, parts) = frames.get(start..start + 5)?.split_first()?;
        self.sign(parts).verify_slice(&hex::decode(signature).ok()?).ok()?;
        Some((&parts[1], &parts[3]))
    }

    fn sign(&self, parts: &[Bytes]) -> Hmac<Sha256> {
        parts.iter().fold(self.signer.clone(), Mac::chain_update)
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Code::Failed.error(format!("the kernel's channel broke ({cause})"))
}
