//! `dashr mcp add`, `list`, `remove` and `login`.

use std::process::ExitCode;

use dashr_conventions::servers::Server;
use dashr_conventions::trust::Stored;
use dashr_conventions::{Places, Settings, Variables};
use dashr_sdk::credentials::{Credentials, split_url};
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::text::nearest;
use serde_json::Map;

use super::accounts::with_providers;
use super::login::terminal_browser;
use crate::diagnostics::{self, usage};
use crate::flags::Flags;
use crate::stdout;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Store a server for all of your sessions
    Add(Add),
    /// List your servers and this project's
    List,
    /// Remove one of your servers, and its sign-in
    Remove { name: String },
    /// Sign in to a server through a browser
    Login {
        /// Its name, or its URL
        name: String,
        /// With a browser on another machine; the default over SSH
        #[arg(long)]
        remote: bool,
    },
}

#[derive(clap::Args)]
struct Add {
    name: String,
    /// The address of a server on HTTP
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    url: Option<url::Url>,
    /// The program of a server on stdio, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// A variable to set for the program; repeatable
    #[arg(long, short, value_name = "K=V", conflicts_with = "url")]
    env: Vec<String>,
    /// A header to send to the address; repeatable
    #[arg(long, short = 'H', value_name = "K: V", conflicts_with = "command")]
    header: Vec<String>,
    /// How to reach it [default: stdio, http, or sse for a URL that ends in /sse]
    #[arg(long, short, value_parser = ["stdio", "http", "sse"])]
    transport: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(command) = args.command else { return crate::mcp::run(args.flags).await };
    let paths = dashr_host::paths(None)?;
    let places = Places::new(&paths);
    match command {
        Command::Add(add) => {
            let verb = if Server::store(&places, &add.name, Some(add.entry()?))? {
                "Replaced"
            } else {
                "Added"
            };
            diagnostics::line(format_args!("{verb} {}. The next session has its tools.", add.name));
        }
        Command::List => list(&places)?,
        Command::Remove { name } => {
            let server = find(&places, &name, |it| !places.is_projects(&it.file))?;
            Server::store(&places, &name, None)?;
            if let Ok(url) = url_of(&server) {
                with_account(&paths, &url, async |credentials, name| {
                    credentials.remove(name).await
                })
                .await?;
            }
            diagnostics::line(format_args!("Removed {name}."));
        }
        Command::Login { name, remote } => {
            let url = match name.contains("://") {
                true => name,
                false => url_of(&find(&places, &name, |it| is_trusted(it, &places))?)?,
            };
            let sign_in = async |credentials: &dyn Credentials, name: &str| {
                credentials.sign_in(name, terminal_browser(remote)).await
            };
            diagnostics::line(with_account(&paths, &url, sign_in).await?);
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Add {
    /// No error repeats a value, as any may hold a secret.
    fn entry(&self) -> Result<Value> {
        if self.name.is_empty()
            || !self.name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
        {
            return Err(usage("a server's name is made of letters, digits, `-` and `_`"));
        }
        let pairs = |texts: &[String], mark: char, form: &str| -> Result<Map<_, _>> {
            let pair = |text: &String| {
                let (name, value) = text.split_once(mark).filter(|it| !it.0.trim().is_empty())?;
                Some((
                    name.trim().to_owned(),
                    json!(if mark == ':' { value.trim() } else { value }),
                ))
            };
            texts
                .iter()
                .map(|text| pair(text).ok_or_else(|| usage(format!("write it as {form}"))))
                .collect()
        };
        match (&self.url, &self.command[..], self.transport.as_deref()) {
            (None, [command, args @ ..], None | Some("stdio")) => Ok(
                json!({ "command": command, "args": args, "env": pairs(&self.env, '=', "--env NAME=VALUE")? }),
            ),
            (Some(url), _, transport)
                if transport != Some("stdio") && url.scheme().starts_with("http") =>
            {
                let usual =
                    if url.path().trim_end_matches('/').ends_with("/sse") { "sse" } else { "http" };
                let headers = pairs(&self.header, ':', "--header 'NAME: VALUE'")?;
                Ok(
                    json!({ "type": transport.unwrap_or(usual), "url": url.as_str(), "headers": headers }),
                )
            }
            _ => Err(usage("give an http:// or https:// address, or `--` and then a command")),
        }
    }
}

fn all(places: &Places) -> Result<Vec<Server>> {
    let settings: Vec<_> = Settings::all(places).into_iter().flatten().collect();
    Server::all(places, &settings).into_iter().collect()
}

fn is_trusted(server: &Server, places: &Places) -> bool {
    server.item(places).is_none_or(|item| item.is_in(&Stored::read(places).trust, places))
}

fn list(places: &Places) -> anyhow::Result<()> {
    let servers = all(places)?;
    if servers.is_empty() {
        diagnostics::line("There is no server. `dashr mcp add NAME -- COMMAND…` stores one.");
    }
    let width = servers.iter().map(|it| it.name.chars().count()).max().unwrap_or_default();
    for server in servers {
        let origin = match (places.is_projects(&server.file), is_trusted(&server, places)) {
            (false, _) => String::new(),
            (true, true) => format!("  ({})", places.shown(&server.file)),
            (true, false) => format!("  ({}, not trusted)", places.shown(&server.file)),
        };
        stdout::line(format_args!(
            "{:width$}  {}{origin}",
            server.name,
            split_url(&server.line()).0
        ))?;
    }
    Ok(())
}

fn find(places: &Places, name: &str, is_usable: impl Fn(&Server) -> bool) -> Result<Server> {
    let servers = all(places)?;
    let mut named = servers.iter().filter(|server| server.name == name);
    let remedy = match named.clone().next() {
        Some(other) => format!("that one is the project's, in {}", places.shown(&other.file)),
        None => nearest(name, servers.iter().map(|it| it.name.as_str()))
            .map_or("`dashr mcp list` has them".into(), |it| format!("did you mean {it}?")),
    };
    let found = named.find(|server| is_usable(server)).cloned();
    found.ok_or_else(|| usage(format!("you have no server {name}; {remedy}")))
}

fn url_of(server: &Server) -> Result<String> {
    let url = server.config(&Variables::new())?.0["url"].as_str().map(String::from);
    url.ok_or_else(|| usage(format!("{} is a program, so it has no sign-in", server.name)))
}

async fn with_account<T>(
    paths: &Paths,
    url: &str,
    work: impl AsyncFnOnce(&dyn Credentials, &str) -> Result<T>,
) -> Result<T> {
    let account = dashr_distro::mcp_account(&url.parse().map_err(|_| usage("that is no URL"))?);
    let flags = Flags { preset: Some("minimal".into()), ..Flags::default() };
    with_providers(paths, &flags, async |launch| {
        let credentials = launch.service::<dyn Credentials>().await?;
        credentials.declare(&launch.ctx, account.clone()).await?;
        work(&*credentials, &account.name).await
    })
    .await
}
