//! `dashr web`: the page and the HTTP API.

use std::process::ExitCode;

use dashr_host::Options;
use dashr_server::Server;

use super::login;
use crate::flags::Flags;
use crate::run::Signals;
use crate::{diagnostics, stdout};

#[derive(clap::Args)]
pub struct Args {
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// The address to listen on [default: loopback, under a random name]
    #[arg(long)]
    host: Option<String>,
    /// Do not open the browser
    #[arg(long)]
    no_open: bool,
    /// End when stdin does, and stop the sessions that were started here; for a program's own server
    #[arg(long)]
    until_eof: bool,
    /// Ask no question: an approval is denied, and the model decides for itself
    #[arg(long)]
    unattended: bool,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { port, host, no_open, until_eof, unattended, flags } = args;
    let mut signals = Signals::listen()?;
    let options = Options { is_attended: !unattended, ..flags.options(dashr_host::paths(None)?)? };
    let mut server = Server::bind(host.as_deref(), port, options).await?;
    stdout::line(server.url())?;
    if !server.is_on_loopback() {
        diagnostics::line(
            "warning: this is plain HTTP, so whoever can watch the network sees the token, and can \
             then run code as you; prefer `ssh -L` to a server on loopback",
        );
    }
    if !until_eof {
        diagnostics::line("Ctrl+C ends the server. Its sessions go on; see `dashr ps`.");
    }
    if !no_open {
        login::open_page(&server.invitation());
    }
    let (mut input, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
    tokio::select! {
        served = server.serve() => served?,
        _ = signals.next() => {}
        _ = tokio::io::copy(&mut input, &mut nowhere), if until_eof => {}
    }
    if until_eof {
        server.stop_sessions().await;
    }
    Ok(ExitCode::SUCCESS)
}
