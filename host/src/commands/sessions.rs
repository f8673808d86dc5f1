//! `/new`, `/resume`, `/fork`, `/name` and `/export`.

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Fork, Named, NewSession, Query, Session, Sessions};
use dashr_sdk::user::Question;
use dashr_transcript::export::{self, Format};

use super::Use;
use crate::host::Host;
use crate::protocol::Commanded;
use crate::settings::Settings;
use crate::{Listed, Options, Resume, stored};

const KEEP: &str = "Keep it";
const REPLACE: &str = "Replace it";

impl Use<'_> {
    pub(super) fn start_new(&self) -> Result<Commanded> {
        let text = "This is a new session, with an empty context and a new kernel.";
        Ok(Commanded { next: Some(self.host.options_for(None)), ..text.into() })
    }

    pub(super) async fn resume(&self) -> Result<Commanded> {
        let (host, own) = (self.host, self.host.root()?.id);
        let (sessions, workspace) = (host.sessions().await?, &host.launch.paths.workspace);
        let id = match self.argument {
            Some(prefix) => {
                stored::find(&*sessions, &Resume::Id(prefix.into()), workspace).await?.id
            }
            None => {
                let mut others = stored::near(&*sessions, workspace).await?;
                others.retain(|it| it.header.id != own);
                if others.is_empty() {
                    return Ok("No other session has run in this folder.".into());
                }
                let others = Listed::all(&*sessions, &host.launch.paths.home, others).await;
                let choice = |it: Listed| (it.label(), it.summary.header.id);
                self.choose("Resume which session?", others.into_iter().map(choice).collect())
                    .await?
            }
        };
        if id == own {
            return Ok("That is this session.".into());
        }
        let mut next = Options { model: None, ..host.options_for(Some(id)) };
        next.choice.recorded = None;
        Ok(Commanded { next: Some(next), ..Commanded::default() })
    }

    pub(super) async fn fork(&self) -> Result<Commanded> {
        let _held = self.hold_idle().await?;
        // An empty session is discarded as its agent stops.
        if self.host.root()?.session.read(Query::new().with_limit(1)).await?.is_empty() {
            return Err(Code::NotFound.error("There is nothing to copy yet. Send a message first."));
        }
        // This brings the snapshots up to date. What cannot be saved, the copy's model is told of.
        drop(self.host.variables_before(u64::MAX).await);
        Ok(self.host.fork(None, async |_| Ok(())).await?.0)
    }

    pub(super) async fn name(&self) -> Result<Commanded> {
        let name = match self.argument {
            Some(name) => name.to_owned(),
            None => {
                self.ask(Question::new("", "What is this session called?").with_open_ended(true))
                    .await?
            }
        };
        Ok(format!("This session is now called {}.", self.host.rename(&name).await?).into())
    }

    pub(super) async fn export(&self) -> Result<Commanded> {
        let id = self.host.root()?.id;
        let name = self.argument.map_or(format!("dashr-{id}.html"), str::to_owned);
        let path = self.host.launch.paths.workspace.join(name);
        let unknown = || Code::InvalidArgs.error("Name a file that ends in .html, .md or .ipynb.");
        let format = Format::of(&path).ok_or_else(unknown)?;
        let text = export::render(&*self.host.sessions().await?, &id, format).await?;
        if path.exists() {
            let question = Question::new("", format!("{path} exists."))
                .with_options(vec![KEEP.into(), REPLACE.into()])
                .with_refusals(vec![KEEP.into()]);
            if !self.host.questions.is_attended || self.ask(question).await? == KEEP {
                return Err(Code::Denied.error(format!("{path} is kept; name another file")));
            }
        }
        let written = std::fs::write(&path, text);
        written.map_err(|error| Error::from(error).context(format!("Cannot write {path}")))?;
        Ok(format!("Wrote {path}").into())
    }
}

impl Host {
    /// Copies the idle session up to a seq, and does some work on the copy while that is open.
    pub(super) async fn fork<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        before: Option<u64>,
        work: impl FnOnce(Handle<dyn Session>) -> F,
    ) -> Result<(Commanded, T)> {
        let (original, (ctx, held)) = (self.root()?.id, self.launch.ctx.child("fork").await?);
        // Stopping takes the kernel's last snapshot, which the copy starts from.
        self.launch.stop_agent().await;
        let copied = async {
            let new = NewSession::new().with_fork(Fork::new(&original).with_before(before));
            let copy = self.sessions().await?.create(&ctx, new).await?;
            let settings = self.now.lock().settings.clone();
            if copy.last::<Settings>().await?.unwrap_or_default() != settings {
                copy.log(&settings).await?;
            }
            Ok((copy.header().await?.id, work(copy).await?))
        };
        let copied: Result<_> = copied.await;
        held.dispose().await;
        self.restart_under(self.plan()?).await?;
        let (id, outcome) = copied?;
        let text = format!("This is a copy. `/resume {original}` goes back to the original.");
        Ok((Commanded { next: Some(self.options_for(Some(id))), ..text.into() }, outcome))
    }

    /// Gives the name as it is kept: on one line, and not too long for a list.
    pub(crate) async fn rename(&self, name: &str) -> Result<String> {
        let named = Named::new(dashr_sdk::text::headline(name, 100));
        self.root()?.session.log(&named).await.map(|_| named.name)
    }

    async fn sessions(&self) -> Result<Handle<dyn Sessions>> {
        self.launch.service().await
    }

    /// These options for another session, less what was for this one alone.
    fn options_for(&self, resumed: Option<String>) -> Options {
        let resume = resumed.map(Resume::Id);
        Options {
            resume,
            name: None,
            bindings: Vec::new(),
            output_schema: None,
            timeout: None,
            ..self.options()
        }
    }
}
