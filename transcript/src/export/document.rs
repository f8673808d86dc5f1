//! What every format is made from.

use base64::Engine;
use dashr_sdk::Result;
use dashr_sdk::agents::records::RequestHeader;
use dashr_sdk::message::Image;
use dashr_sdk::sessions::{Forked, Header, Query, Record, Sessions};
use dashr_sdk::text::headline;

use crate::{Part, Parts};

/// One agent's session.
pub struct Document {
    pub header: Header,
    pub model: Option<String>,
    pub parts: Vec<Part>,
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
            let parts = Parts::of(&events);
            documents.push(Self { header, model: request.map(|it| it.model), parts });
        }
        Ok(documents)
    }

    /// A root's first request, or a child's label.
    pub fn title(&self) -> String {
        let request = self.parts.iter().find_map(|part| match part {
            Part::Request { text, .. } => Some(headline(text, 80)),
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

/// A picture's bytes in Base64, unless its file is gone.
pub fn encoded(image: &Image) -> Option<String> {
    let bytes = std::fs::read(&image.path).ok()?;
    Some(base64::engine::general_purpose::STANDARD.encode(bytes))
}

/// What stands in for a picture whose file is gone.
pub fn missing(image: &Image) -> String {
    format!("The picture {} cannot be read.", image.path)
}
