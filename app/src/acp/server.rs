//! The sessions that the editor has open, and its requests about them.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, AuthMethod, AuthMethodTerminal, ClientCapabilities, CloseSessionRequest,
    CloseSessionResponse, DeleteSessionRequest, DeleteSessionResponse, HttpHeader, Implementation,
    InitializeRequest, InitializeResponse, ListSessionsRequest, ListSessionsResponse,
    LoadSessionRequest, LoadSessionResponse, McpCapabilities, McpServer, NewSessionRequest,
    NewSessionResponse, PromptCapabilities, PromptRequest, PromptResponse, ResumeSessionRequest,
    ResumeSessionResponse, SessionAdditionalDirectoriesCapabilities, SessionCapabilities,
    SessionCloseCapabilities, SessionDeleteCapabilities, SessionId, SessionInfo,
    SessionListCapabilities, SessionResumeCapabilities, SetSessionConfigOptionRequest,
    SetSessionConfigOptionResponse, SetSessionModeRequest, SetSessionModeResponse,
};
use dashr_host::{Options, Resume, stored};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Summary;
use parking_lot::Mutex;
use serde_json::Map;
use tokio::sync::Semaphore;

use super::session::{Outbox, Session};
use super::{Editor, options, protocol_error, sequels};
use crate::flags::{Automation, Flags};

/// How many updates may wait for an editor that is not reading. The rest wait in the log.
const BACKLOG: usize = 256;

pub struct Server {
    flags: Flags,
    automation: Automation,
    capabilities: Mutex<ClientCapabilities>,
    room: Arc<Semaphore>,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
}

/// What the editor asks for in a session.
struct Opening {
    resume: Option<SessionId>,
    folder: PathBuf,
    more_folders: Vec<PathBuf>,
    servers: Vec<McpServer>,
}

/// Three requests have the same fields, and no type in common.
macro_rules! opening {
    ($request:ident, $resume:expr) => {
        Opening {
            resume: $resume,
            folder: $request.cwd,
            more_folders: $request.additional_directories,
            servers: $request.mcp_servers,
        }
    };
}

impl Server {
    pub fn new(flags: Flags, automation: Automation) -> Self {
        let (capabilities, room) = (Mutex::default(), Arc::new(Semaphore::new(BACKLOG)));
        Self { flags, automation, capabilities, room, sessions: Mutex::default() }
    }

    pub fn note_line_written(&self) {
        self.room.add_permits(usize::from(self.room.available_permits() < BACKLOG));
    }

    pub fn greet(&self, request: InitializeRequest) -> InitializeResponse {
        let login = AuthMethodTerminal::new("login", "Log in to a model provider");
        let login = AuthMethod::Terminal(login.args(vec!["--login".into()]));
        let methods = request.client_capabilities.auth.terminal.then_some(login);
        *self.capabilities.lock() = request.client_capabilities;
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new())
            .delete(SessionDeleteCapabilities::new())
            .additional_directories(SessionAdditionalDirectoriesCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().embedded_context(true).image(true))
            .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
            .session_capabilities(sessions);
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .auth_methods(methods.into_iter().collect())
            .agent_info(Implementation::new("dashr", env!("CARGO_PKG_VERSION")).title("DASHR"))
    }

    pub fn session(&self, id: &SessionId) -> Result<Arc<Session>> {
        let missing =
            || Code::NotFound.error(format!("the session {id} is not open; load it first"));
        self.sessions.lock().get(&*id.0).cloned().ok_or_else(missing)
    }

    pub async fn start(
        self: Arc<Self>,
        request: NewSessionRequest,
        editor: Editor,
        responder: Responder<NewSessionResponse>,
    ) -> agent_client_protocol::Result<()> {
        let session = match self.open(opening!(request, None), editor).await {
            Ok(session) => session,
            Err(error) => return responder.respond_with_error(protocol_error(error)),
        };
        let (options, modes) = session.options();
        let response = NewSessionResponse::new(session.id.clone());
        // No update may come before the editor knows the id, and no prompt before the updates.
        let _no_requests = self.sessions.lock();
        responder.respond(response.config_options(options).modes(modes))?;
        session.follow();
        Ok(())
    }

    pub async fn load(
        self: Arc<Self>,
        request: LoadSessionRequest,
        editor: Editor,
    ) -> Result<LoadSessionResponse> {
        let session = self.open(opening!(request, Some(request.session_id)), editor).await?;
        session.replay().await?;
        let (options, modes) = session.options();
        Ok(LoadSessionResponse::new().config_options(options).modes(modes))
    }

    pub async fn resume(
        self: Arc<Self>,
        request: ResumeSessionRequest,
        editor: Editor,
    ) -> Result<ResumeSessionResponse> {
        let session = self.open(opening!(request, Some(request.session_id)), editor).await?;
        session.follow();
        let (options, modes) = session.options();
        Ok(ResumeSessionResponse::new().config_options(options).modes(modes))
    }

    pub fn prompt(
        self: Arc<Self>,
        request: PromptRequest,
        _: Editor,
    ) -> impl Future<Output = Result<PromptResponse>> {
        // Taken now, so that a cancellation which follows at once is not missed.
        let session = self.session(&request.session_id).map(|it| (it.cancellation(), it));
        async move {
            let (cancel, session) = session?;
            session.prompt(request.prompt, cancel).await
        }
    }

    pub async fn set_option(
        self: Arc<Self>,
        request: SetSessionConfigOptionRequest,
        _: Editor,
    ) -> Result<SetSessionConfigOptionResponse> {
        let value = request.value.as_value_id().map(ToString::to_string).unwrap_or_default();
        let session = self.session(&request.session_id)?;
        session.set(&request.config_id.0, &value).await?;
        Ok(SetSessionConfigOptionResponse::new(session.options().0))
    }

    pub async fn set_mode(
        self: Arc<Self>,
        request: SetSessionModeRequest,
        _: Editor,
    ) -> Result<SetSessionModeResponse> {
        self.session(&request.session_id)?.set(options::MODE, &request.mode_id.0).await?;
        Ok(SetSessionModeResponse::new())
    }

    pub async fn list(
        self: Arc<Self>,
        request: ListSessionsRequest,
        _: Editor,
    ) -> Result<ListSessionsResponse> {
        let paths = dashr_host::paths(None)?;
        let mut listed =
            stored::with_sessions(&paths, None, async |it| it.list(None).await).await?;
        if let Some(folder) = request.cwd.map(|it| it.canonicalize().unwrap_or(it)) {
            listed.retain(|it| it.header.cwd == folder);
        }
        let describe = |Summary { header, updated, title, .. }| {
            let updated = jiff::Timestamp::from_millisecond(updated as i64).ok();
            let info = SessionInfo::new(header.id, header.cwd).title(title);
            info.updated_at(updated.map(|it| it.to_string()))
        };
        Ok(ListSessionsResponse::new(listed.into_iter().map(describe).collect()))
    }

    pub async fn close(
        self: Arc<Self>,
        request: CloseSessionRequest,
        _: Editor,
    ) -> Result<CloseSessionResponse> {
        self.session(&request.session_id)?;
        self.close_if_open(&request.session_id).await;
        Ok(CloseSessionResponse::new())
    }

    pub async fn delete(
        self: Arc<Self>,
        request: DeleteSessionRequest,
        _: Editor,
    ) -> Result<DeleteSessionResponse> {
        self.close_if_open(&request.session_id).await;
        let (paths, id) = (dashr_host::paths(None)?, &request.session_id.0);
        sequels::forget(&paths.home, id);
        match stored::remove(&paths, &[id.to_string()]).await {
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(DeleteSessionResponse::new()),
        }
    }

    pub async fn close_all(&self) {
        let sessions = std::mem::take(&mut *self.sessions.lock());
        futures::future::join_all(sessions.values().map(|session| session.close())).await;
    }

    async fn close_if_open(&self, id: &SessionId) {
        let open = self.sessions.lock().remove(&*id.0);
        if let Some(session) = open {
            session.close().await;
        }
    }

    async fn open(&self, opening: Opening, editor: Editor) -> Result<Arc<Session>> {
        let Opening { resume, folder, more_folders, servers } = opening;
        // An editor loads a session again when it has dropped its own view of it.
        if let Some(id) = &resume {
            self.close_if_open(id).await;
        }
        let folder = Utf8PathBuf::try_from(folder).ok().filter(|folder| folder.is_absolute());
        let folder = folder
            .ok_or_else(|| Code::InvalidArgs.error("cwd must be an absolute path in UTF-8"))?;
        let mut flags = self.flags.clone();
        flags.add_dir.extend(more_folders.into_iter().flat_map(Utf8PathBuf::try_from));
        let options = Options {
            resume: resume.map(|id| Resume::Id(id.to_string())),
            mcp_servers: servers.into_iter().map(row_of).collect::<Result<_>>()?,
            is_attended: !self.automation.unattended,
            keeps_processes: self.automation.keep_processes,
            ..flags.options(dashr_host::paths(Some(&folder))?)?
        };
        let capabilities = self.capabilities.lock().clone();
        let session =
            Session::open(options, Outbox { editor, capabilities, room: self.room.clone() });
        let session = session.await?;
        self.sessions.lock().insert(session.id.clone(), session.clone());
        Ok(session)
    }
}

/// The name of one of the editor's MCP servers, and the config of a row for it.
fn row_of(server: McpServer) -> Result<(String, Value)> {
    let on_web = |url: String, headers: Vec<HttpHeader>, is_sse: bool| {
        let headers: Map<_, _> = headers.into_iter().map(|it| (it.name, it.value.into())).collect();
        json!({ "url": url, "headers": headers, "sse": is_sse })
    };
    match server {
        McpServer::Stdio(it) => {
            let env: Map<_, _> = it.env.into_iter().map(|it| (it.name, it.value.into())).collect();
            Ok((it.name, json!({ "command": it.command, "args": it.args, "env": env })))
        }
        McpServer::Http(it) => Ok((it.name, on_web(it.url, it.headers, false))),
        McpServer::Sse(it) => Ok((it.name, on_web(it.url, it.headers, true))),
        _ => Err(Code::InvalidArgs.error("only MCP servers on stdio, HTTP or SSE are supported")),
    }
}
