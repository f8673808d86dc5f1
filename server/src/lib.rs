//! The web page and the HTTP API: one more client of the host.
//!
//! The server keeps nothing that matters. Its sessions are background sessions, which it reaches
//! by their sockets while they are live, and by their logs otherwise.

#![allow(missing_docs, reason = "no crate but the SDK is published")]

mod api;
mod app;
mod branches;
mod changes;
mod context;
mod events;
mod files;
mod guard;
mod link;
mod messages;
mod notebook;
mod page;
mod routes;
mod scene;
mod sessions;
mod variables;

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr};

use axum::serve::ListenerExt;
use dashr_host::Options;
use dashr_sdk::prelude::*;
use tokio::net::TcpListener;

use crate::app::App;
use crate::guard::Guard;

pub struct Server {
    app: Arc<App>,
    guard: Arc<Guard>,
    listeners: Vec<TcpListener>,
    /// Which session the page opens on.
    fragment: String,
}

impl Server {
    /// Listens on a host, by default on loopback under a random name. Sessions start with
    /// `options`, and one that they resume starts now.
    pub async fn bind(host: Option<&str>, port: u16, options: Options) -> Result<Self> {
        let listeners = listen(host, port).await.map_err(|error| {
            let (host, cause) = (host.unwrap_or("localhost"), error.to_string());
            Code::Config.error(format!(
                "cannot listen on {host}, port {port}: {cause}; name another --port or --host"
            ))
        })?;
        let guard = Arc::new(Guard::new(host, listeners[0].local_addr()?));
        let resumed = options.resume.is_some().then(|| options.clone());
        let app = App::open(options).await?;
        let fragment = match resumed {
            Some(options) => format!("#/{}", app.launch(options).await?),
            None => String::new(),
        };
        Ok(Self { app, guard, listeners, fragment })
    }

    /// The page's address, with the token.
    pub fn url(&self) -> String {
        self.guard.url() + &self.fragment
    }

    /// An address that lets one browser in, once and soon. Other processes may see it.
    pub fn invitation(&self) -> String {
        self.guard.invitation() + &self.fragment
    }

    pub fn is_on_loopback(&self) -> bool {
        self.listeners.iter().all(|it| it.local_addr().is_ok_and(|it| it.ip().is_loopback()))
    }

    /// Serves until it is dropped.
    pub async fn serve(&mut self) -> Result<()> {
        let guarded = axum::middleware::from_fn_with_state(self.guard.clone(), guard::admit);
        let router = routes::all(self.app.clone()).merge(page::routes()).layer(guarded);
        let served = self.listeners.drain(..).map(|listener| {
            let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
            axum::serve(listener, router.clone()).into_future()
        });
        futures::future::try_join_all(served).await?;
        Ok(())
    }

    /// Ends the live sessions that this server started.
    pub async fn stop_sessions(&self) {
        self.app.stop_all().await;
    }
}

async fn listen(host: Option<&str>, port: u16) -> io::Result<Vec<TcpListener>> {
    if let Some(host) = host {
        return Ok(vec![TcpListener::bind((host.trim_matches(['[', ']']), port)).await?]);
    }
    loop {
        let first = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        // A browser tries both addresses for `*.localhost`, so nobody else may hold the other.
        match TcpListener::bind((Ipv6Addr::LOCALHOST, first.local_addr()?.port())).await {
            Ok(second) => return Ok(vec![first, second]),
            Err(error) if error.kind() != ErrorKind::AddrInUse => return Ok(vec![first]),
            Err(error) if port != 0 => return Err(error),
            Err(_) => {}
        }
    }
}
