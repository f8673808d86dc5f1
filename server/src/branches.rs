//! The children that work on their own copy of the files, from the records in their parent's log.

use dashr_sdk::checkpoints::Change;
use dashr_sdk::prelude::*;
use dashr_transcript::html;

use crate::api::Json;
use crate::app::{App, Id};
use crate::changes::{self, File};
use crate::notebook::of_types;

const CHANGED: &str = "branch/changed";
const COMPARED: &str = "branch/compared";
const MERGED: &str = "branch/merged";

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Branch {
    /// The child's id. `/branches keep ID` merges it.
    id: String,
    label: String,
    files: Vec<File>,
    is_merged: bool,
    /// If `/try` made it.
    attempt: Option<Attempt>,
}

#[derive(Serialize, JsonSchema)]
struct Attempt {
    /// The same for all that were tried together.
    group: u64,
    request: String,
    /// Its place among them, the best first. Their question has its options in this order.
    rank: usize,
    /// Its answer, as HTML.
    answer: String,
    /// Whether the project's checks passed, if it has any.
    passed: Option<bool>,
    /// The end of what they printed.
    checks: String,
}

/// What any of the three records says of one branch.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Told {
    subagent_id: String,
    label: String,
    changes: Vec<Change>,
    answer: String,
    passed: Option<bool>,
    checks: String,
}

pub async fn list(app: Arc<App>, Id { id }: Id, (): ()) -> Result<Json<Vec<Branch>>> {
    let id = app.find(&id).await?.agent.id;
    let log = app.sessions.view(&id).await?;
    let mut branches = Vec::new();
    for event in log.read(of_types(&[CHANGED, COMPARED, MERGED])).await? {
        let data = &event.entry.data;
        let each = data["attempts"].as_array().map_or(std::slice::from_ref(data), Vec::as_slice);
        for (rank, told) in each.iter().flat_map(Told::deserialize).enumerate() {
            // A fork's log names the children of the original, which it has under the same numbers.
            let number = told.subagent_id.rsplit('.').next().unwrap_or_default();
            let branch = find_or_add(&mut branches, format!("{id}.{number}"));
            match event.entry.kind.as_str() {
                MERGED => branch.is_merged = true,
                CHANGED => {
                    (branch.label, branch.files) = (told.label, changes::files(&told.changes));
                    branch.is_merged &= told.changes.is_empty();
                }
                _ => {
                    branch.label = told.label;
                    branch.attempt = Some(Attempt {
                        group: event.seq,
                        request: data["request"].as_str().unwrap_or_default().to_owned(),
                        rank,
                        answer: html::markdown(&told.answer),
                        passed: told.passed,
                        checks: told.checks,
                    });
                }
            }
        }
    }
    Ok(Json(branches))
}

fn find_or_add(branches: &mut Vec<Branch>, id: String) -> &mut Branch {
    let place = branches.iter().position(|it| it.id == id).unwrap_or(branches.len());
    if place == branches.len() {
        branches.push(Branch { id, ..Branch::default() });
    }
    &mut branches[place]
}
