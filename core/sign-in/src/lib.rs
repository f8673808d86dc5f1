//! The answer to a sign-in: the browser brings it to a port on loopback, or the person pastes it.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::credentials::Browser;
use dashr_sdk::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// A code works for no longer.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

/// The fields of the query that the site sent the browser back with.
pub type Fields = HashMap<String, String>;

/// Listens on this port if it is free, and else on any.
pub async fn listen(port: u16) -> Result<(TcpListener, u16)> {
    let listener = match TcpListener::bind(("127.0.0.1", port)).await {
        Ok(listener) => listener,
        Err(_) => TcpListener::bind(("127.0.0.1", 0)).await?,
    };
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}

/// Sends the person to the page, and waits for fields that have a `code` and this `state`.
pub async fn answer(
    page: String,
    state: &str,
    browser: &Browser,
    listener: TcpListener,
) -> Result<Fields> {
    browser.open.call(page).await?;
    let fields = tokio::select! {
        fields = brought(listener, state) => fields?,
        pasted = browser.pasted.call(()) => read_pasted(pasted?.trim(), state)?,
        () = tokio::time::sleep(TIME_LIMIT) => return Err(failed("ten minutes have passed")),
    };
    match fields.get("error_description").or(fields.get("error")) {
        Some(error) => Err(failed(&format!("the site says: {error}"))),
        None if fields.get("code").is_none_or(String::is_empty) => Err(failed("no code came back")),
        None => Ok(fields),
    }
}

fn read_pasted(pasted: &str, state: &str) -> Result<Fields> {
    match fields_of(pasted) {
        None => Ok(Fields::from([("code".into(), pasted.into())])),
        Some(fields) if fields.get("state").is_some_and(|it| it == state) => Ok(fields),
        Some(_) => Err(failed("that address belongs to another sign-in")),
    }
}

/// A browser opens connections that it never uses, so each is served by itself.
async fn brought(listener: TcpListener, state: &str) -> Result<Fields> {
    let mut serving = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(serving.spawn(serve(accepted?.0, state.to_owned()))),
            Some(served) = serving.join_next() => if let Some(fields) = served? { return Ok(fields) },
        }
    }
}

/// Any page can send a browser here, so a request without the visit's state changes nothing.
async fn serve(mut stream: TcpStream, state: String) -> Option<Fields> {
    let (mut head, mut reader) = (Vec::new(), (&mut stream).take(MAX_REQUEST_BYTES));
    let fields = loop {
        reader.read_buf(&mut head).await.ok().filter(|count| *count > 0)?;
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head).ok()?.is_complete() {
            break request.path.and_then(fields_of).filter(|it| it.get("state") == Some(&state));
        }
    };
    let (status, text) = match fields {
        Some(_) => ("200 OK", "You can close this page, and go back to DASHR."),
        None => ("404 Not Found", "DASHR is waiting for another sign-in."),
    };
    let length = text.len();
    let head = format!("content-type: text/plain\r\ncontent-length: {length}\r\nconnection: close");
    // The sign-in has worked, whether or not the browser waits to hear so.
    drop(stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{text}").as_bytes()).await);
    fields
}

fn fields_of(address: &str) -> Option<Fields> {
    let query = address.split_once('?')?.1.split('#').next()?;
    Some(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
}

/// The error of a sign-in, whose cause may be a site's own words.
pub fn failed(why: &str) -> Error {
    let why = dashr_sdk::text::inert(&dashr_sdk::text::headline(why, 300));
    Code::Failed.error(format!("the sign-in failed, as {why}; try it again, or give a key"))
}
