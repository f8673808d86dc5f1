//! Stored keys.

pub fn stored_key(_: &camino::Utf8Path, _: &str) -> dashr_sdk::Result<Option<String>> {
    Ok(None)
}
