//! Checks that an OpenID token is the site's own, and is meant for this very sign-in.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use dashr_sdk::prelude::*;
use jiff::Timestamp;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};

use super::{PATIENCE, Site, failed};
use crate::api::text;
use crate::http;

pub async fn verify(site: &Site, token: &str, client: &str, nonce: &str) -> Result<()> {
    let get = async |url| {
        let answer = site.http.json(url, &Default::default(), None, PATIENCE).await;
        answer.map_err(|error| failed(&format!("the site's keys cannot be fetched ({error})")))
    };
    let about = get(site.at(".well-known/openid-configuration")?).await?;
    let url = http::parse_url(text(&about["jwks_uri"]))
        .ok_or_else(|| failed("the site names no keys"))?;
    let claims = signed_claims(token, &get(url).await?["keys"]);
    let claims = claims.ok_or_else(|| failed("the ID token is not signed by the site"))?;
    let audiences =
        claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    let checks = [
        ("issuer", text(&claims["iss"]).trim_end_matches('/') == site.url.trim_end_matches('/')),
        ("audience", audiences.iter().any(|audience| audience == client)),
        ("expiry", claims["exp"].as_i64() > Some(Timestamp::now().as_second())),
        ("nonce", claims["nonce"] == nonce),
    ];
    match checks.into_iter().find(|(_, holds)| !holds) {
        Some((what, _)) => Err(failed(&format!("the ID token has the wrong {what}"))),
        None => Ok(()),
    }
}

/// Only RS256 is taken, whatever the token's own header says.
fn signed_claims(token: &str, keys: &Value) -> Option<Value> {
    let decode = |part: &str| URL_SAFE_NO_PAD.decode(part).ok();
    let (signed, signature) = token.rsplit_once('.')?;
    let signature = decode(signature)?;
    keys.as_array()?.iter().find_map(|key| {
        let key =
            RsaPublicKeyComponents { n: decode(text(&key["n"]))?, e: decode(text(&key["e"]))? };
        key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature).ok()
    })?;
    serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()
}
