//! `dashr acp`: the Agent Client Protocol on stdio, for editors.

mod calls;
mod options;
mod prompt;
mod questions;
mod sequels;
mod server;
mod session;
mod updates;

use std::process::ExitCode;

use agent_client_protocol::v1::schema::{
    AuthenticateRequest, AuthenticateResponse, CancelNotification, CloseSessionRequest,
    DeleteSessionRequest, InitializeRequest, ListSessionsRequest, LoadSessionRequest,
    NewSessionRequest, PromptRequest, ResumeSessionRequest, SetSessionConfigOptionRequest,
    SetSessionModeRequest,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{self as acp, Client, ErrorCode, JsonRpcResponse, Lines};
use dashr_sdk::llm::{Advice, Problem};
use dashr_sdk::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use self::server::Server;
use crate::commands::login;
use crate::flags::{Automation, Flags};
use crate::run::Signals;

type Editor = ConnectionTo<Client>;

#[derive(clap::Args)]
pub struct Args {
    /// Log in to a provider and exit; an editor adds this when it runs the login in a terminal
    #[arg(long)]
    login: bool,
    #[command(flatten)]
    automation: Automation,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(Args { login, automation, flags }: Args) -> anyhow::Result<ExitCode> {
    if login {
        return login::run(login::Args::default()).await;
    }
    let mut signals = Signals::listen()?;
    let server = Arc::new(Server::new(flags, automation));
    let outcome = tokio::select! {
        outcome = serve(&server) => outcome.map(|()| ExitCode::SUCCESS),
        signal = signals.next() => Ok((128 + signal).into()),
    };
    server.close_all().await;
    Ok(outcome?)
}

/// The connection handles one message at a time, so whatever may take long gets a task.
async fn serve(server: &Arc<Server>) -> acp::Result<()> {
    let incoming =
        futures::stream::unfold(BufReader::new(tokio::io::stdin()).lines(), async |mut lines| {
            Some((lines.next_line().await.transpose()?, lines))
        });
    let outgoing = futures::sink::unfold(
        (tokio::io::stdout(), server.clone()),
        async |(mut stdout, server), line: String| {
            stdout.write_all((line + "\n").as_bytes()).await?;
            server.note_line_written();
            stdout.flush().await.map(|()| (stdout, server))
        },
    );
    // Each pair is a request and the method of `Server` that answers it.
    macro_rules! answering {
        ($builder:expr, $($request:ty => $method:ident),* $(,)?) => {
            $builder$(.on_receive_request(
                async |request: $request, responder, editor| {
                    answer(responder, server.clone().$method(request, editor))
                },
                acp::on_receive_request!(),
            ))*
        };
    }
    let agent = answering!(
        acp::Agent.v1().name("dashr"),
        LoadSessionRequest => load,
        ResumeSessionRequest => resume,
        PromptRequest => prompt,
        SetSessionConfigOptionRequest => set_option,
        SetSessionModeRequest => set_mode,
        ListSessionsRequest => list,
        CloseSessionRequest => close,
        DeleteSessionRequest => delete,
    );
    agent
        .on_receive_request(
            async |request: InitializeRequest, responder, _| {
                responder.respond(server.greet(request))
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            // The one method runs in a terminal, and the next session reads the key that it stored.
            async |_: AuthenticateRequest, responder, _| {
                responder.respond(AuthenticateResponse::new())
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, editor| {
                tokio::spawn(server.clone().start(request, editor, responder));
                Ok(())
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

fn answer<R: JsonRpcResponse>(
    responder: Responder<R>,
    work: impl Future<Output = Result<R>> + Send + 'static,
) -> acp::Result<()> {
    tokio::spawn(async move { responder.respond_with_result(work.await.map_err(protocol_error)) });
    Ok(())
}

fn protocol_error(error: Error) -> acp::Error {
    let code = match (Advice::of(&error).map(|advice| advice.problem), &error.code) {
        (Some(Problem::NoModel | Problem::NoKey | Problem::KeyRefused), _) => {
            ErrorCode::AUTH_REQUIRED
        }
        (_, Code::NotFound) => ErrorCode::RESOURCE_NOT_FOUND,
        (_, Code::InvalidArgs | Code::Ambiguous) => ErrorCode::INVALID_PARAMS,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    acp::Error::new(code, error.message)
}
