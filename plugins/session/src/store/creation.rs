//! New sessions, and forks with their children.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::time::SystemTime;

use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Entry, Forked, Header, NewSession, Session, Sessions};
use dashr_sdk::user::Notice;
use tokio::task::spawn_blocking;

use super::Store;
use crate::error::LogError;
use crate::fork::{self, Past};
use crate::log::Log;
use crate::{VERSION, about, milliseconds, repair};

impl Store {
    pub(super) async fn begin(
        &self,
        ctx: &Context,
        new: NewSession,
    ) -> Result<Handle<dyn Session>> {
        let parent = new.parent.as_deref().map(|id| self.shelf.header(id)).transpose()?;
        let past = match &new.fork {
            Some(fork) => {
                let log = self.load(&fork.of, Log::view).await?;
                Some(Past { log, before: fork.before, has_folder: parent.is_none() })
            }
            None => None,
        };
        let original = past.as_ref().filter(|past| past.has_folder).map(|past| &past.log.header);
        let id = self.shelf.claim_id(new.parent.as_deref())?;
        let cwd = original.map_or(&self.workspace, |original| &original.cwd);
        let header = Header::new(VERSION, &id, cwd, milliseconds(SystemTime::now()))
            .with_branch(parent.is_none().then(|| about::branch(cwd)).flatten())
            .with_parent(new.parent)
            .with_depth(parent.map_or(0, |parent| parent.depth + 1))
            .with_label(new.label)
            .with_forked_from(new.fork.as_ref().map(|fork| fork.of.clone()))
            .with_preset(new.preset.or_else(|| original?.preset.clone()));
        self.write(header, past.clone()).await?;
        let mut has_children = false;
        if let Some(past) = past.filter(|past| past.has_folder) {
            let copied = self.copy_children(&past, &id).await;
            if copied.is_err() {
                self.remove(&id).await?;
            }
            has_children = copied?;
        }

        let session: Arc<dyn Session> = self.hold(ctx, &id, true).await?;
        if let Some(fork) = new.fork {
            let running = fork.open_call_result.as_deref();
            repair::close_turn(
                &*session,
                running.unwrap_or(repair::OUTCOME_UNKNOWN),
                running.is_none(),
            )
            .await?;
            let renamed = format!(
                "This session is now a copy, with children of its own: {0}.1 is now {id}.1, and so on.",
                fork.of
            );
            let news = has_children.then(|| Arc::new(Message::user("session", renamed)));
            session.append(Entry::of(&Forked::new(fork.of))?.with_message(news)).await?;
        }
        Ok(Handle::new(session))
    }

    /// Gives a fork its own copy of each of the original's descendants. Says whether there are any.
    async fn copy_children(&self, original: &Past, fork: &str) -> Result<bool> {
        let (root, mut has_any) = (&original.log.header.id, false);
        for id in self.shelf.ids()? {
            let Some(numbers) = id.strip_prefix(root).filter(|it| it.starts_with('.')) else {
                continue;
            };
            let log = match self.load(&id, Log::view).await {
                Err(error) if error.code == Code::NotFound => continue,
                Err(error) => {
                    self.ctx
                        .emit(Notice::warning(format!("the fork lacks a child: {error}")))
                        .await;
                    continue;
                }
                Ok(log) => log,
            };
            let Some(past) = Past::of_child(log, original.end()) else { continue };
            let mut header = past.log.header.clone();
            header.id = format!("{fork}{numbers}");
            header.parent = header.id.rsplit_once('.').map(|(parent, _)| parent.to_owned());
            self.write(header, Some(past)).await?;
            has_any = true;
        }
        Ok(has_any)
    }

    /// Writes a new session, or leaves nothing of it.
    async fn write(&self, header: Header, past: Option<Past>) -> Result<()> {
        let folder = self.shelf.root.join(&header.id);
        let writing = spawn_blocking(move || {
            let made = DirBuilder::new().mode(0o700).recursive(true).create(&folder);
            made.and_then(|()| fork::write_log(&folder, &header, past.as_ref())).map_err(|error| {
                drop(fs::remove_dir_all(&folder));
                LogError::writing(&folder)(error)
            })
        });
        Ok(writing.await??)
    }
}
