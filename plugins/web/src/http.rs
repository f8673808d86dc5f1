//! What fetching and searching share.

use std::error::Error as _;

use dashr_sdk::prelude::*;
use dashr_sdk::text::clip;
use reqwest::Response;
use url::Url;

pub fn parse_url(text: &str, base: Option<&Url>) -> Result<Url> {
    match Url::options().base_url(base).parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(Code::InvalidArgs.error(format!(
            "`{}` is no web address; give one that begins with https:// or http://",
            clip(text, 200)
        ))),
    }
}

/// At most `limit` bytes of a body, and whether there were more.
pub async fn read(mut response: Response, limit: usize) -> Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        body.extend(chunk);
        if body.len() > limit {
            body.truncate(limit);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// The error with its root cause, which its own message leaves out.
pub fn failure(error: reqwest::Error) -> Error {
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
    Code::Failed.error(format!("{}{cause}", error.without_url()))
}
