//! What `/rewind` and `/undo` share: the preview, its questions, and the reports.

use dashr_sdk::checkpoints::{Change, ChangeKind, Checkpoints, Preview, Restored};
use dashr_sdk::kernels::{Kernels, Rewound};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Session;
use dashr_sdk::text::inert;
use dashr_sdk::user::Question;
use dashr_transcript::counted;

use super::Use;
use crate::host::Host;

pub const NOTHING_DONE: &str = "Nothing was taken back.";
/// The source of the message that tells the model.
pub const SOURCE: &str = "rewind";

const GO_AHEAD: &str = "Take it back";
const KEEP: &str = "Keep their changes";
const OVERWRITE: &str = "Take back their changes too";
const ONE_BY_ONE: &str = "Ask about each file";
const CANCEL: &str = "Cancel";

/// How many lines of one list a person is shown, and how many names a report has.
const LISTED: usize = 40;
const NAMED: usize = 20;

/// All that going back would do.
#[derive(Default)]
pub struct Outlook {
    /// What becomes of the conversation.
    pub conversation: Option<String>,
    pub checkpoint: Option<u64>,
    pub files: Preview,
    pub variables: Rewound,
    /// What stays as it is for want of a record.
    pub missing: Vec<String>,
}

/// What going back did.
pub struct Report {
    pub for_person: String,
    pub for_model: String,
}

impl Host {
    /// How the variables would differ before a seq. With no kernel there are none.
    pub(super) async fn variables_before(&self, seq: u64) -> Result<Rewound> {
        let Some(kernels) = self.launch.ctx.optional::<dyn Kernels>().await? else {
            return Ok(Rewound::new());
        };
        match kernels.preview(&self.root()?, seq).await {
            Err(error) if error.code == Code::Unavailable => Ok(Rewound::new()),
            previewed => previewed,
        }
    }

    pub(super) async fn checkpoints(&self) -> Result<Option<Handle<dyn Checkpoints>>> {
        self.launch.ctx.optional().await
    }

    /// Takes back the files of the root, or of its copy.
    pub(super) async fn take_back(
        &self,
        session: Handle<dyn Session>,
        outlook: &Outlook,
        overwritten: &[String],
    ) -> Result<Option<Restored>> {
        let (Some(id), Some(checkpoints)) = (outlook.checkpoint, self.checkpoints().await?) else {
            return Ok(None);
        };
        match checkpoints.take_back(&session, id, overwritten.to_vec()).await {
            Err(error) if error.code == Code::Unavailable => {
                checkpoints.restore(&session, id).await
            }
            restored => restored,
        }
        .map(Some)
    }
}

impl Use<'_> {
    /// What would become of the files at a checkpoint, and of the variables before a seq.
    pub(super) async fn outlook(
        &self,
        checkpoint: Option<u64>,
        seq: Option<u64>,
    ) -> Result<Outlook> {
        let mut outlook = Outlook { checkpoint, ..Outlook::default() };
        if let (Some(id), Some(checkpoints)) = (checkpoint, self.host.checkpoints().await?) {
            let session = self.host.root()?.session;
            outlook.files = match self.cancel.run(checkpoints.preview(&session, id)).await? {
                // A provider from before there were previews takes back all that has changed.
                Err(error) if error.code == Code::Unavailable => {
                    let changes = checkpoints.diff(&session, id).await?.changes;
                    Preview::new().with_changes(changes.into_iter().map(reversed).collect())
                }
                previewed => previewed?,
            };
        }
        if let Some(seq) = seq {
            match self.cancel.run(self.host.variables_before(seq)).await? {
                Err(error) if error.code == Code::NotFound => {
                    outlook.missing.push(format!("the variables ({error})"));
                }
                variables => outlook.variables = variables?,
            }
        }
        Ok(outlook)
    }

    /// Shows the outlook and asks. It gives the files whose changes by others are to go too, or
    /// nothing if the person says no. With nobody to ask, each first option holds.
    pub(super) async fn confirm(
        &self,
        text: &str,
        outlook: &Outlook,
    ) -> Result<Option<Vec<String>>> {
        if !self.host.questions.is_attended || self.host.board.lock().answerers == 0 {
            return Ok(Some(Vec::new()));
        }
        match self.questions(text, outlook).await {
            Err(error) if error.code == Code::Cancelled => Ok(None),
            answered => answered.map(Some),
        }
    }

    async fn questions(&self, text: &str, outlook: &Outlook) -> Result<Vec<String>> {
        self.decide(text, outlook.preview(), &[GO_AHEAD]).await?;
        let contested = &outlook.files.contested;
        if contested.is_empty() {
            return Ok(Vec::new());
        }
        let ask = async |files: &[Change]| {
            let text = format!(
                "Someone else has changed {} too, or may have. What becomes of their changes?",
                counted(files.len(), "file")
            );
            let options = &[KEEP, OVERWRITE, ONE_BY_ONE][..if files.len() > 1 { 3 } else { 2 }];
            self.decide(&text, section("Taking back everything would:", actions(files)), options)
                .await
        };
        let (for_all, mut overwritten) = (ask(contested).await?, Vec::new());
        for file in contested.chunks(1) {
            if for_all == OVERWRITE || for_all == ONE_BY_ONE && ask(file).await? == OVERWRITE {
                overwritten.push(file[0].path.clone());
            }
        }
        Ok(overwritten)
    }

    async fn decide(&self, text: &str, detail: String, options: &[&str]) -> Result<String> {
        let options = options.iter().chain([&CANCEL]).map(ToString::to_string).collect();
        let question = Question::new("", inert(text)).with_detail(detail.trim_end());
        let answer = self.ask(question.with_options(options).with_refusals(vec![CANCEL.into()]));
        Some(answer.await?).filter(|answer| answer != CANCEL).ok_or_else(Error::cancelled)
    }
}

impl Outlook {
    fn preview(&self) -> String {
        let Preview { changes, contested, spared, lasting, .. } = &self.files;
        let sections = [
            section("Conversation:", self.conversation.clone()),
            section("Variables:", self.variables.changes.clone()),
            section("Files:", actions(changes)),
            section("Changed by someone else too, and asked about next:", paths(contested)),
            section("Changed only by someone else, and left alone:", spared.clone()),
            section("Cannot be taken back:", self.lasting(lasting)),
        ];
        Some(sections.concat())
            .filter(|it| !it.is_empty())
            .unwrap_or("Nothing would change.".into())
    }

    pub fn report(&self, restored: Option<&Restored>, overwritten: &[String]) -> Report {
        let changes = restored.map_or(&[][..], |it| &it.changes);
        let lasting = self.lasting(restored.map_or(&[][..], |it| &it.lasting));
        let mut kept = paths(&self.files.contested);
        kept.retain(|path| !overwritten.contains(path));
        let rest = sentence("Someone else's changes are kept in", &kept)
            + &sentence("Not taken back", &lasting);
        let variables = sentence("Variables taken back", &self.variables.changes);
        let count = match changes.len() {
            0 => String::new(),
            count => format!("\nRestored {}. /rewind can undo that.", counted(count, "file")),
        };
        Report {
            for_person: inert(&format!("{variables}{count}{rest}")),
            for_model: variables + &sentence("Files taken back", &paths(changes)) + &rest,
        }
    }

    fn lasting(&self, files: &[String]) -> Vec<String> {
        [&self.missing, &self.variables.lost, files].concat()
    }
}

fn reversed(mut change: Change) -> Change {
    change.kind = match change.kind {
        ChangeKind::Added => ChangeKind::Removed,
        ChangeKind::Removed => ChangeKind::Added,
        other => other,
    };
    change.with_lines(None)
}

fn actions(changes: &[Change]) -> Vec<String> {
    let action = |Change { path, kind, lines, .. }: &Change| match (kind, lines) {
        (ChangeKind::Added, _) => format!("bring back {path}"),
        (ChangeKind::Removed, _) => format!("delete {path}"),
        (_, Some((added, removed))) => format!("restore {path} (+{added} -{removed})"),
        (_, None) => format!("restore {path}"),
    };
    changes.iter().map(action).collect()
}

fn paths(changes: &[Change]) -> Vec<String> {
    changes.iter().map(|change| change.path.clone()).collect()
}

/// A heading with its lines, if there are any. A file's name cannot make a line of its own.
fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines = shortened(&Vec::from_iter(lines), LISTED);
    let text: String =
        lines.iter().map(|it| format!("  {}\n", inert(it).replace('\n', "␊"))).collect();
    if text.is_empty() { text } else { format!("{heading}\n{text}") }
}

fn sentence(start: &str, items: &[String]) -> String {
    match items {
        [] => String::new(),
        items => format!("\n{start}: {}", shortened(items, NAMED).join("; ")),
    }
}

fn shortened(items: &[String], most: usize) -> Vec<String> {
    let more = (items.len() > most).then(|| format!("and {} more", items.len() - most));
    items.iter().take(most).cloned().chain(more).collect()
}
