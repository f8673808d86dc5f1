//! A server's URL as people paste it, parted from the token that it may hold.

use dashr_sdk::prelude::*;
use url::Url;

/// The pages that a server prints its address with.
const PAGES: [&str; 2] = ["lab", "tree"];

/// The base of the server's API, ending in `/`, and the token in the query.
/// An error never quotes the text, as that may hold a secret.
pub fn parse(text: &str) -> Result<(Url, Option<String>)> {
    let mistake = |what: &str| Code::Config.error(format!("a `url` of the `jupyter` row {what}"));
    let parsed = Url::parse(text.trim()).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
    let mut url = parsed
        .ok_or_else(|| mistake("is no HTTP address; write one such as https://gpu-box:8888"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(mistake("holds a name or password; remove it, and set `token`"));
    }
    let token = url.query_pairs().find(|(key, _)| key == "token").map(|it| it.1.into_owned());
    url.set_query(None);
    url.set_fragment(None);
    let mut segments: Vec<_> = url.path().split('/').filter(|it| !it.is_empty()).collect();
    // On JupyterHub, what follows `user` is a person's name.
    if !matches!(segments[..], [.., "user", _]) {
        segments.pop_if(|last| PAGES.contains(last));
    }
    let path: String = segments.iter().map(|segment| format!("{segment}/")).collect();
    url.set_path(&path);
    Ok((url, token))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pasted_address_gives_the_base_and_the_token() {
        let cases = [
            ("http://box:8888", "http://box:8888/", None),
            (" http://box:8888/lab?token=a%2Bb#top\r\n", "http://box:8888/", Some("a+b")),
            ("https://hub/user/a%40b/tree/", "https://hub/user/a%40b/", None),
            ("https://hub/user/lab", "https://hub/user/lab/", None),
        ];
        for (text, base, token) in cases {
            let (url, found) = super::parse(text).unwrap();
            assert_eq!((url.as_str(), found.as_deref()), (base, token));
        }
    }
}
