//! The Jupyter protocol on one WebSocket, in the JSON form that every server and gateway takes.

use std::collections::BTreeMap;
use std::time::Duration;

use dashr_sdk::prelude::*;
use futures::{SinkExt, StreamExt};
use reqwest::Upgraded;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::protocol::Role;
use uuid::Uuid;

use super::packets::Message;
use super::server::Server;
use crate::environment::PACKAGE;

const BOOTSTRAP: &str = include_str!("../../python/dashr_kernel/bootstrap.py");
const OLDEST_PYTHON: [u32; 2] = [3, 11];
/// A kernel that is still starting may miss a request.
const ASK_EVERY: Duration = Duration::from_secs(2);

pub struct Channel {
    socket: WebSocketStream<Upgraded>,
    /// It names both our Jupyter session and our comm.
    session: String,
}

/// What a message from the server means for us.
pub enum Heard {
    Relay(Message),
    /// The kernel was restarted, or its relay has ended.
    Gone,
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Incoming {
    header: Header,
    parent_header: Header,
    content: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    msg_id: String,
    msg_type: String,
}

impl Channel {
    pub async fn open(server: &Server, kernel: Uuid, session: Uuid) -> Result<Self> {
        let connection = server.upgrade(kernel, session).await?;
        let socket = WebSocketStream::from_raw_socket(connection, Role::Client, None).await;
        Ok(Self { socket, session: session.to_string() })
    }

    /// Turns a new kernel into a relay, which ends its worker if it hears nothing for `lease`.
    pub async fn bootstrap(&mut self, server: &Server, lease: Duration) -> Result<()> {
        let broken = |_| server.fault(Code::Failed, "lost the new kernel; its log may say why");
        let language = self.language().await.map_err(broken)?;
        let [name, version] = ["name", "version"].map(|it| language[it].as_str().unwrap_or("?"));
        let numbers = version.split('.').map_while(|it| it.parse::<u32>().ok());
        if name != "python" || numbers.lt(OLDEST_PYTHON) {
            let what = format!(
                "started a kernel of {name} {version}; set `jupyter.kernel` to a spec with \
                 ipykernel on Python 3.11 or later"
            );
            return Err(server.fault(Code::Config, &what));
        }
        let files = PACKAGE.files().map(|file| (file.path(), file.contents_utf8()));
        // JSON text and numbers are Python literals too.
        let arguments = json!([files.collect::<BTreeMap<_, _>>(), self.session, lease.as_secs()]);
        let content = json!({
            "code": format!("{BOOTSTRAP}\ninstall(*{arguments})"),
            "silent": true,
            "allow_stdin": false,
        });
        let asked = self.post("execute_request", content).await.map_err(broken)?;
        let reply = self.reply("execute_reply", Some(&asked)).await.map_err(broken)?;
        if reply["status"] == "ok" {
            return Ok(());
        }
        let [kind, cause] = ["ename", "evalue"].map(|it| reply[it].as_str().unwrap_or_default());
        let what = format!(
            "has a kernel that cannot run DASHR's code ({kind}: {cause}); it needs a recent \
             ipykernel on Linux or macOS"
        );
        Err(server.fault(Code::Failed, &what))
    }

    pub async fn send(&mut self, message: Message) -> Result<()> {
        let mut content = json!({ "comm_id": self.session });
        content["data"] = serde_json::to_value(message)?;
        self.post("comm_msg", content).await.map(drop)
    }

    /// A kernel ignores messages for a comm that it lacks, and a restart on request is not
    /// announced. The answer to this comes as [`Heard::Gone`] if the relay is.
    pub async fn ask_for_relay(&mut self) -> Result<()> {
        self.post("comm_info_request", json!({ "target_name": "dashr" })).await.map(drop)
    }

    /// Makes the relay end its worker.
    pub async fn close_comm(&mut self) -> Result<()> {
        self.post("comm_close", json!({ "comm_id": self.session, "data": {} })).await.map(drop)
    }

    /// Servers leave Nagle's algorithm on, so each message after the first waits for our TCP
    /// acknowledgement, which the system delays by 40 ms unless it has something to send.
    pub async fn prompt(&mut self) -> Result<()> {
        self.socket.send(Frame::Pong(Default::default())).await.map_err(|_| dropped())
    }

    /// The next message. Nothing is lost if this is dropped halfway.
    pub async fn hear(&mut self) -> Result<Heard> {
        let Incoming { header, mut content, .. } = self.next().await?;
        let comm = self.session.as_str();
        Ok(match header.msg_type.as_str() {
            "comm_msg" if content["comm_id"] == comm => {
                serde_json::from_value(content["data"].take()).map_or(Heard::Other, Heard::Relay)
            }
            "comm_close" if content["comm_id"] == comm => Heard::Gone,
            "comm_info_reply" if content["comms"].get(comm).is_none() => Heard::Gone,
            "status" if has_died(&content) => Heard::Gone,
            _ => Heard::Other,
        })
    }

    async fn language(&mut self) -> Result<Value> {
        loop {
            self.post("kernel_info_request", json!({})).await?;
            let reply = tokio::time::timeout(ASK_EVERY, self.reply("kernel_info_reply", None));
            if let Ok(reply) = reply.await {
                return Ok(reply?["language_info"].clone());
            }
        }
    }

    async fn reply(&mut self, kind: &str, to: Option<&str>) -> Result<Value> {
        loop {
            let Incoming { header, parent_header, content } = self.next().await?;
            if header.msg_type == kind && to.is_none_or(|id| id == parent_header.msg_id) {
                return Ok(content);
            }
            if header.msg_type == "status" && has_died(&content) {
                return Err(dropped());
            }
        }
    }

    /// Sends a message on the shell channel, and returns its id.
    async fn post(&mut self, kind: &str, content: Value) -> Result<String> {
        let id = Uuid::new_v4().to_string();
        let header = json!({
            "msg_id": id,
            "msg_type": kind,
            "session": self.session,
            "username": "dashr",
            "date": jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string(),
            "version": "5.3",
        });
        let mut message =
            json!({ "channel": "shell", "header": header, "parent_header": {}, "metadata": {} });
        message["content"] = content;
        let frame = Frame::text(serde_json::to_string(&message)?);
        self.socket.send(frame).await.map(|()| id).map_err(|_| dropped())
    }

    async fn next(&mut self) -> Result<Incoming> {
        match self.socket.next().await {
            Some(Ok(Frame::Text(text))) => Ok(serde_json::from_str(&text).unwrap_or_default()),
            Some(Ok(Frame::Close(_)) | Err(_)) | None => Err(dropped()),
            Some(Ok(_)) => Ok(Incoming::default()),
        }
    }
}

fn has_died(status: &Value) -> bool {
    matches!(status["execution_state"].as_str(), Some("restarting" | "autorestarting" | "dead"))
}

fn dropped() -> Error {
    Code::Unavailable.error("the connection dropped")
}
