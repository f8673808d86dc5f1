//! What every format is made from: a transcript with each call's parts put together.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use dashr_sdk::Result;
use dashr_sdk::agents::records::RequestHeader;
use dashr_sdk::message::Image;
use dashr_sdk::sessions::{Forked, Header, Query, Record, Sessions};
use dashr_sdk::text::headline;

use crate::{Call, CallOutcome, Item, Nested, changed_files};

/// One agent's session.
pub struct Document {
    pub header: Header,
    pub model: Option<String>,
    pub parts: Vec<Part>,
}

/// A section of a document.
pub enum Part {
    Request(String),
    Answer(String),
    /// Text of second rank, under a label: thinking, a note or a summary.
    Aside {
        label: String,
        text: String,
    },
    Run(Box<Run>),
    /// What a call changed in a file, other than through a tool.
    Diff(String),
    /// One line, such as why a turn stopped.
    Remark(String),
}

/// A direct call with all that came of it.
pub struct Run {
    pub call: Arc<Call>,
    pub nested: Vec<Nested>,
    /// Nothing, if it is still running.
    pub outcome: Option<CallOutcome>,
}

impl Document {
    /// A session and then its descendants, each after its parent.
    pub async fn tree(sessions: &dyn Sessions, id: &str) -> Result<Vec<Self>> {
        let (mut documents, mut waiting) = (Vec::new(), vec![sessions.find(id).await?]);
        while let Some(header) = waiting.pop() {
            let children = sessions.list(Some(header.id.clone())).await?;
            waiting.extend(children.into_iter().rev().map(|child| child.header));
            let read = async { sessions.view(&header.id).await?.read(Query::new()).await };
            let mut events = match read.await {
                // One damaged child must not cost all the rest.
                Err(error) if !documents.is_empty() => {
                    let parts = vec![Part::Remark(format!("This log cannot be read: {error}"))];
                    documents.push(Self { header, model: None, parts });
                    continue;
                }
                events => events?,
            };
            let request = events.iter().rev().find_map(|it| it.entry.record::<RequestHeader>());
            // A forked child's log starts with a copy of its parent's, which is shown already.
            let copied = events.iter().rposition(|it| it.entry.kind == Forked::TYPE);
            events.drain(..copied.filter(|_| !documents.is_empty()).unwrap_or(0));
            let parts = assemble(crate::items(&events));
            documents.push(Self { header, model: request.map(|it| it.model), parts });
        }
        Ok(documents)
    }

    /// A root's first request, or a child's label.
    pub fn title(&self) -> String {
        let request = self.parts.iter().find_map(|part| match part {
            Part::Request(text) => Some(headline(text, 80)),
            _ => None,
        });
        let label = Some(headline(&self.header.label, 80)).filter(|label| !label.is_empty());
        let name = label.or(request).unwrap_or_else(|| "Empty session".into());
        if self.header.parent.is_some() { format!("Subagent: {name}") } else { name }
    }

    /// Its id, parent, model, workspace and time, as labels and values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let header = &self.header;
        let created = i64::try_from(header.created).ok();
        let created = created.and_then(|it| jiff::Timestamp::from_millisecond(it).ok());
        let facts = [
            ("Session", Some(header.id.clone())),
            ("Parent", header.parent.clone()),
            ("Model", self.model.clone()),
            ("Workspace", header.parent.is_none().then(|| header.cwd.to_string())),
            ("Started", created.map(|it| it.strftime("%Y-%m-%d %H:%M UTC").to_string())),
        ];
        facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
    }
}

impl Run {
    /// What the model asked for, and its language: a cell's code, an edit's diff or the arguments.
    pub fn source(&self) -> (&str, String) {
        match (self.call.code(), self.outcome.as_ref().and_then(|it| it.changes.first())) {
            (Some(code), _) => (&self.call.caption.language, code.to_owned()),
            (_, Some(change)) => ("diff", change.diff.clone()),
            _ => ("json", format!("{:#}", self.call.arguments)),
        }
    }
}

/// A picture's bytes in Base64, unless its file is gone.
pub fn encoded(image: &Image) -> Option<String> {
    let bytes = std::fs::read(&image.path).ok()?;
    Some(base64::engine::general_purpose::STANDARD.encode(bytes))
}

/// What stands in for a picture whose file is gone.
pub fn missing(image: &Image) -> String {
    format!("The picture {} cannot be read.", image.path)
}

fn assemble(items: Vec<Item>) -> Vec<Part> {
    let (mut parts, mut running) = (Vec::new(), HashMap::new());
    let aside = |label: &str, text| Part::Aside { label: label.to_owned(), text };
    for item in items {
        match item {
            Item::Request(text) => parts.push(Part::Request(text)),
            Item::Answer(text) => parts.push(Part::Answer(text)),
            Item::Thinking(text) => parts.push(aside("Thinking", text)),
            Item::Note { source, text } => {
                parts.push(aside(&format!("Message from {source}"), text))
            }
            Item::Compacted(text) => {
                parts.push(aside("Earlier context was compacted to this", text))
            }
            Item::Stopped(reason) => parts.push(Part::Remark(reason)),
            Item::Changed(changed) => {
                parts.push(Part::Remark(changed_files(&changed)));
                parts.extend(changed.changes.into_iter().filter_map(|it| it.diff).map(Part::Diff));
            }
            Item::Call(call) => {
                running.insert(call.id.clone(), parts.len());
                parts.push(Part::Run(Box::new(Run { call, nested: Vec::new(), outcome: None })));
            }
            Item::Nested(nested) => match running.get(&nested.call.id).map(|at| &mut parts[*at]) {
                Some(Part::Run(run)) => run.nested.push(nested),
                _ => parts.push(Part::Remark(format!("Between steps: {}", nested.title()))),
            },
            Item::Result(outcome) => {
                if let Some(Part::Run(run)) =
                    running.remove(&outcome.call.id).map(|at| &mut parts[at])
                {
                    run.outcome = Some(outcome);
                }
            }
        }
    }
    parts
}
