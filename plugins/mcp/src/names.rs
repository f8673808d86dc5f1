//! A server's tool names as names that both providers and Python accept.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

const MAX_NAME: usize = 64;
const DIGEST_CHARS: usize = 6;

/// Our name for each of a server's tools. It is `mcp__ROW__TOOL` with `_` for other characters,
/// and ends in a digest where that is too long, taken, or says nothing.
pub fn assign<'a>(
    row: &str,
    tools: impl IntoIterator<Item = &'a str>,
) -> BTreeMap<String, &'a str> {
    let tools: BTreeSet<_> = tools.into_iter().collect();
    // A name that needs no change has the first claim to itself.
    let (kept, changed): (Vec<_>, Vec<_>) = tools.into_iter().partition(|it| plain(it) == **it);
    let mut names = BTreeMap::new();
    for tool in kept.into_iter().chain(changed) {
        let mut name = format!("mcp__{}__{}", plain(row), plain(tool));
        if name.len() > MAX_NAME || names.contains_key(&name) || !tool.is_ascii() || !row.is_ascii()
        {
            let digest = hex::encode(Sha256::digest(format!("{row}\0{tool}")));
            name.truncate(MAX_NAME - DIGEST_CHARS - 1);
            name = format!("{name}_{}", &digest[..DIGEST_CHARS]);
        }
        names.insert(name, tool);
    }
    names
}

fn plain(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric(), "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_changes_as_little_as_it_must() {
        let names = assign("my-docs", ["get-page", "get_page", "files.read"]);
        assert_eq!(names["mcp__my_docs__get_page"], "get_page");
        assert_eq!(names["mcp__my_docs__files_read"], "files.read");
        assert_eq!(names.len(), 3);
    }

    #[test]
    fn every_tool_gets_an_identifier_of_its_own_in_any_order() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut word = || -> String {
                let length = random.choice([1, 2, 3, 60, 200]).unwrap();
                (0..length)
                    .map(|_| random.choice(['a', '-', '_', '.', ' ', '读']).unwrap())
                    .collect()
            };
            let (row, tools) = (word(), (0..30).map(|_| word()).collect::<BTreeSet<_>>());
            let names = assign(&row, tools.iter().map(String::as_str));
            assert_eq!(names.len(), tools.len());
            assert_eq!(names, assign(&row, tools.iter().rev().map(String::as_str)));
            for name in names.keys() {
                assert!(name.len() <= MAX_NAME && plain(name) == *name, "{name}");
            }
        }
    }
}
