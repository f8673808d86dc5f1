//! Stored sessions, as a person picks one.

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{About, Sessions, Summary};
use dashr_sdk::text::headline;
use dashr_transcript::{counted, local_time};

use crate::{background, socket};

pub struct Listed {
    pub summary: Summary,
    pub about: About,
    pub is_live: bool,
}

impl Listed {
    pub async fn all(
        sessions: &dyn Sessions,
        home: &Utf8Path,
        summaries: Vec<Summary>,
    ) -> Vec<Self> {
        let (mut listed, with_sockets) = (Vec::new(), socket::ids(home));
        for summary in summaries {
            let id = &summary.header.id;
            let about = sessions.about(id).await.unwrap_or_default();
            let is_live = with_sockets.contains(id)
                && background::connect(home, id).await.is_ok_and(|live| live.is_some());
            listed.push(Self { summary, about, is_live });
        }
        listed
    }

    /// Its name or else its first request, and then what tells it from others.
    pub fn description(&self) -> String {
        let Summary { header, title, damage, .. } = &self.summary;
        if let Some(damage) = damage {
            return damage.clone();
        }
        let About { name, turns, .. } = &self.about;
        let parts = [
            Some(headline(if name.is_empty() { title } else { name }, 48))
                .filter(|it| !it.is_empty()),
            self.is_live.then(|| "live".into()),
            header.forked_from.as_ref().map(|id| format!("fork of {id}")),
            header.branch.clone(),
            Some(counted(*turns as usize, "turn")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    /// Its row in a list to choose from, which is like no other's.
    pub fn label(&self) -> String {
        let Summary { header, updated, .. } = &self.summary;
        format!("{}  {}  {}", local_time(*updated), self.description(), header.id)
    }
}
