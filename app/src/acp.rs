//! `dashr acp`: the Agent Client Protocol on stdio, for editors.

mod permission;
mod session;
mod updates;

use std::collections::HashMap;
use std::process::ExitCode;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, CloseSessionRequest, CloseSessionResponse,
    Implementation, InitializeRequest, InitializeResponse, ListSessionsRequest,
    ListSessionsResponse, LoadSessionRequest, LoadSessionResponse, McpCapabilities,
    NewSessionRequest, NewSessionResponse, PromptCapabilities, PromptRequest, PromptResponse,
    SessionAdditionalDirectoriesCapabilities, SessionCapabilities, SessionCloseCapabilities,
    SessionId, SessionInfo, SessionListCapabilities,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{self as acp, Client, ErrorCode, JsonRpcResponse, Lines};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Sessions, Summary};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use self::session::{Opening, Session};
use crate::flags::Flags;
use crate::launch;
use crate::run::Signals;

type Editor = ConnectionTo<Client>;

/// The sessions that the editor has open. Each has a registry of its own.
struct Server {
    flags: Flags,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let server = Arc::new(Server { flags, sessions: Mutex::default() });
    let outcome = tokio::select! {
        outcome = serve(&server) => outcome.map(|()| ExitCode::SUCCESS),
        signal = signals.next() => Ok((128 + signal).into()),
    };
    let sessions = std::mem::take(&mut *server.sessions.lock());
    futures::future::join_all(sessions.values().map(|session| session.close())).await;
    Ok(outcome?)
}

/// The connection handles one message at a time, so whatever may take long gets a task.
async fn serve(server: &Arc<Server>) -> acp::Result<()> {
    let incoming =
        futures::stream::unfold(BufReader::new(tokio::io::stdin()).lines(), async |mut lines| {
            Some((lines.next_line().await.transpose()?, lines))
        });
    let outgoing = futures::sink::unfold(tokio::io::stdout(), async |mut stdout, line: String| {
        stdout.write_all((line + "\n").as_bytes()).await?;
        stdout.flush().await.map(|()| stdout)
    });
    acp::Agent
        .v1()
        .name("dashr")
        .on_receive_request(
            async |_: InitializeRequest, responder, _| responder.respond(greeting()),
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, editor| {
                let opening = Opening {
                    flags: server.flags(request.additional_directories, None),
                    folder: request.cwd,
                    servers: request.mcp_servers,
                };
                server.open(opening, editor, responder, |id| NewSessionResponse::new(id.to_owned()))
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, editor| {
                let opening = Opening {
                    flags: server.flags(request.additional_directories, Some(&request.session_id)),
                    folder: request.cwd,
                    servers: request.mcp_servers,
                };
                server.open(opening, editor, responder, |_| LoadSessionResponse::new())
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, _| {
                // Made now, so that a cancellation which follows at once is not missed.
                let session = server.session(&request.session_id).map(|it| (it.cancellation(), it));
                answer(responder, async move {
                    let (cancel, session) = session?;
                    session.prompt(request.prompt, cancel).await.map(PromptResponse::new)
                })
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: ListSessionsRequest, responder, _| answer(responder, list(request)),
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: CloseSessionRequest, responder, _| {
                let session = server.session(&request.session_id);
                server.sessions.lock().remove(&*request.session_id.0);
                answer(responder, async move {
                    session?.close().await;
                    Ok(CloseSessionResponse::new())
                })
            },
            acp::on_receive_request!(),
        )
        .on_receive_notification(
            async |notification: CancelNotification, _| {
                server.session(&notification.session_id).iter().for_each(|it| it.cancel());
                Ok(())
            },
            acp::on_receive_notification!(),
        )
        .connect_to(Lines::new(Box::pin(outgoing), Box::pin(incoming)))
        .await
}

impl Server {
    fn flags(&self, folders: Vec<std::path::PathBuf>, resume: Option<&SessionId>) -> Flags {
        let mut flags = Flags {
            resume: resume.map(ToString::to_string),
            continue_last: false,
            ..self.flags.clone()
        };
        flags.add_dir.extend(folders.into_iter().filter_map(|it| Utf8PathBuf::try_from(it).ok()));
        flags
    }

    fn session(&self, id: &SessionId) -> Result<Arc<Session>> {
        let missing =
            || Code::NotFound.error(format!("the session {id} is not open; load it first"));
        self.sessions.lock().get(&*id.0).cloned().ok_or_else(missing)
    }

    fn open<R: JsonRpcResponse>(
        self: &Arc<Self>,
        opening: Opening,
        editor: Editor,
        responder: Responder<R>,
        response: fn(&str) -> R,
    ) -> acp::Result<()> {
        let server = self.clone();
        tokio::spawn(async move {
            // An editor loads a session again when it has dropped its own view of it.
            let open =
                opening.flags.resume.as_ref().and_then(|id| server.sessions.lock().remove(id));
            if let Some(open) = open {
                open.close().await;
            }
            let session = match Session::open(opening, editor).await {
                Ok(session) => Arc::new(session),
                Err(error) => return responder.respond_with_error(protocol_error(error)),
            };
            server.sessions.lock().insert(session.id().to_owned(), session.clone());
            responder.respond(response(session.id()))?;
            // Until it has had the response, the editor may not know the session.
            session.announce_commands().await.map_err(protocol_error)
        });
        Ok(())
    }
}

fn greeting() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .close(SessionCloseCapabilities::new())
        .additional_directories(SessionAdditionalDirectoriesCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("dashr", env!("CARGO_PKG_VERSION")).title("DASHR"))
}

fn answer<R: JsonRpcResponse>(
    responder: Responder<R>,
    work: impl Future<Output = Result<R>> + Send + 'static,
) -> acp::Result<()> {
    tokio::spawn(async move { responder.respond_with_result(work.await.map_err(protocol_error)) });
    Ok(())
}

async fn list(request: ListSessionsRequest) -> Result<ListSessionsResponse> {
    let store = launch::store(&dashr_host::paths(None)?).await?;
    let listed = async { store.service::<dyn Sessions>().await?.list(None).await }.await;
    store.close().await;
    let folder = request.cwd.map(|it| it.canonicalize().unwrap_or(it));
    let wanted = listed?
        .into_iter()
        .filter(|it| folder.as_ref().is_none_or(|folder| it.header.cwd == *folder));
    let describe = |Summary { header, updated, title, .. }| {
        let updated =
            i64::try_from(updated).ok().and_then(|it| jiff::Timestamp::from_millisecond(it).ok());
        SessionInfo::new(header.id, header.cwd)
            .title(title)
            .updated_at(updated.map(|it| it.to_string()))
    };
    Ok(ListSessionsResponse::new(wanted.map(describe).collect()))
}

fn protocol_error(error: Error) -> acp::Error {
    let code = match error.code {
        Code::NotFound => ErrorCode::RESOURCE_NOT_FOUND,
        Code::InvalidArgs | Code::Ambiguous => ErrorCode::INVALID_PARAMS,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    acp::Error::new(code, error.message)
}
