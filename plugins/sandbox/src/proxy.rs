//! The only way out of the sandbox's own network. It goes on through the launcher's proxy, if that
//! has one.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use dashr_sdk::prelude::*;
use dashr_sdk::{CancelGuard, http::is_loopback};
use http::{Method, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use reqwest::{Body, Url};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tower_service::Service;

use crate::hosts::{Hosts, PROXY, plain};

/// What is meant for us, or would name another host to the server.
const OWN_HEADERS: [&str; 4] = ["connection", "host", "proxy-authorization", "proxy-connection"];

#[derive(Clone)]
struct Proxy {
    hosts: Arc<Hosts>,
    stop: Cancel,
}

/// Serves these listening sockets until the guard is dropped.
pub fn serve(hosts: Arc<Hosts>, listeners: Vec<OwnedFd>) -> Result<CancelGuard> {
    let proxy = Proxy { hosts, stop: Cancel::new() };
    for listener in listeners.into_iter().map(std::net::TcpListener::from) {
        listener.set_nonblocking(true)?;
        proxy.spawn(proxy.clone().accept(TcpListener::from_std(listener)?));
    }
    Ok(proxy.stop.guard())
}

impl Proxy {
    /// A connection's failure shows to the program that made it.
    fn spawn(&self, task: impl Future<Output = Result<()>> + Send + 'static) {
        let stop = self.stop.clone();
        tokio::spawn(async move { drop(stop.run(task).await) });
    }

    async fn accept(self, listener: TcpListener) -> Result<()> {
        let address = listener.local_addr()?;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => self.spawn(self.clone().connection(stream, address)),
                // Such as when no descriptor is free.
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
        }
    }

    async fn connection(self, mut stream: TcpStream, address: SocketAddr) -> Result<()> {
        if address != PROXY {
            copy_bidirectional(&mut stream, &mut TcpStream::connect(address).await?).await?;
            return Ok(());
        }
        let service = service_fn(move |request| self.clone().answer(request));
        let http = hyper::server::conn::http1::Builder::new();
        let serving = http.serve_connection(TokioIo::new(stream), service).with_upgrades();
        serving.await.map_err(failed)
    }

    async fn answer(self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        Ok(self.pass_on(request).await.unwrap_or_else(|error| {
            let mut response = Response::new(Body::from(error.message + "\n"));
            *response.status_mut() = match error.code {
                Code::Denied => StatusCode::FORBIDDEN,
                _ => StatusCode::BAD_GATEWAY,
            };
            response
        }))
    }

    async fn pass_on(self, request: Request<Incoming>) -> Result<Response<Body>> {
        let is_tunnel = request.method() == Method::CONNECT;
        let scheme = if is_tunnel { "https://" } else { "" };
        let url = Url::parse(&format!("{scheme}{}", request.uri())).map_err(failed)?;
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        let Some(port) = port.filter(|port| self.hosts.admit(host, *port)) else {
            return Err(Code::Denied.error(format!("{host} is not in sandbox.allow_hosts")));
        };
        if is_tunnel {
            let mut server = connect(&url, port).await?;
            self.spawn(async move {
                let client = hyper::upgrade::on(request).await.map_err(failed)?;
                copy_bidirectional(&mut TokioIo::new(client), &mut server).await?;
                Ok(())
            });
            return Ok(Response::new(Body::default()));
        }
        let client = dashr_sdk::http::client(&url, |builder| builder).await?;
        let (mut head, body) = request.into_parts();
        OWN_HEADERS.into_iter().for_each(|name| drop(head.headers.remove(name)));
        let sending = client.request(head.method, url).headers(head.headers).body(Body::wrap(body));
        let mut response = Response::<Body>::from(sending.send().await.map_err(failed)?);
        response.headers_mut().remove(header::CONNECTION);
        Ok(response)
    }
}

async fn connect(url: &Url, port: u16) -> Result<TcpStream> {
    let host = url.host_str().unwrap_or_default();
    let target = format!("https://{host}:{port}").parse().map_err(failed)?;
    let Some(upstream) = Matcher::from_env().intercept(&target).filter(|_| !is_loopback(url))
    else {
        return Ok(TcpStream::connect((plain(host), port)).await?);
    };
    let mut tunnel = Tunnel::new(upstream.uri().clone(), HttpConnector::new());
    if let Some(login) = upstream.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    Ok(tunnel.call(target).await.map_err(failed)?.into_inner())
}

fn failed(error: impl std::fmt::Display) -> Error {
    Code::Failed.error(error.to_string())
}
