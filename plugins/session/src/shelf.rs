//! The folder of sessions: which ids there are, and what the start of each log says.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::ops::ControlFlow;
use std::os::unix::fs::DirBuilderExt;

use dashr_sdk::agents::records::Queued;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Logged, Summary};
use dashr_sdk::text;
use parking_lot::Mutex;

use crate::error::LogError;
use crate::index::read_header;
use crate::past::{self, Head};
use crate::{LOG_FILE, VERSION, milliseconds, removal};

/// How far into a log a listing looks for the first request.
const TITLE_WINDOW: usize = 1 << 18;

pub struct Shelf {
    pub root: Utf8PathBuf,
    /// The number of each parent's newest child, so that the next is found without a search.
    children: Mutex<HashMap<String, u64>>,
}

impl Shelf {
    pub fn new(root: Utf8PathBuf) -> Self {
        Self { root, children: Mutex::default() }
    }

    pub fn folder(&self, id: &str) -> Result<Utf8PathBuf, LogError> {
        let is_name = id.starts_with(char::is_alphanumeric) && !id.contains(['/', '\\']);
        let folder =
            Some(self.root.join(id)).filter(|folder| is_name && folder.join(LOG_FILE).is_file());
        folder.ok_or_else(|| LogError::Unknown(id.to_owned()))
    }

    pub fn header(&self, id: &str) -> Result<Header, LogError> {
        Ok(self.read_start(id)?.0.header)
    }

    fn read_start(&self, id: &str) -> Result<(Head, BufReader<File>), LogError> {
        let path = self.folder(id)?.join(LOG_FILE);
        let mut reader = BufReader::new(File::open(&path).map_err(LogError::reading(&path))?);
        let (mut head, _) = read_header(&mut reader, &path)?;
        id.clone_into(&mut head.header.id);
        Ok((head, reader))
    }

    pub fn ids(&self) -> Result<Vec<String>, LogError> {
        let mut names = removal::names(&self.root).map_err(LogError::reading(&self.root))?;
        names.retain(|name| !name.starts_with('.'));
        Ok(names)
    }

    /// Makes the folder of a new session. Making it is what claims the id.
    pub fn claim_id(&self, parent: Option<&str>) -> Result<String, LogError> {
        let private = |recursive, path: &Utf8Path| {
            DirBuilder::new().mode(0o700).recursive(recursive).create(path)
        };
        private(true, &self.root).map_err(LogError::writing(&self.root))?;
        loop {
            let id = match parent {
                Some(parent) => {
                    let mut children = self.children.lock();
                    let number =
                        children.entry(parent.to_owned()).and_modify(|it| *it += 1).or_insert(1);
                    format!("{parent}.{number}")
                }
                None => uuid::Uuid::new_v4().simple().to_string()[..12].to_owned(),
            };
            match private(false, &self.root.join(&id)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => return made.map(|()| id).map_err(LogError::writing(&self.root)),
            }
        }
    }

    /// A session by its id, or a root by the start of that.
    pub fn find(&self, prefix: &str) -> Result<Header, LogError> {
        if self.folder(prefix).is_ok() {
            return self.header(prefix);
        }
        let start = prefix.trim().to_lowercase();
        let mut ids = self.ids()?;
        ids.retain(|id| !start.is_empty() && id.starts_with(&start) && !id.contains('.'));
        ids.sort();
        ids.truncate(5);
        match &ids[..] {
            [] => Err(LogError::Unknown(prefix.to_owned())),
            [id] => self.header(id),
            _ => Err(LogError::Ambiguous { prefix: prefix.to_owned(), ids }),
        }
    }

    /// A damaged session counts as one of `workspace`.
    pub fn list(
        &self,
        parent: Option<&str>,
        workspace: &Utf8Path,
    ) -> Result<Vec<Summary>, LogError> {
        let mut ids = self.ids()?;
        ids.retain(|id| id.rsplit_once('.').map(|(parent, _)| parent) == parent);
        ids.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        let mut summaries: Vec<_> =
            ids.iter().filter_map(|id| self.summary(id, workspace)).collect();
        if parent.is_none() {
            summaries.sort_by_key(|summary| Reverse((summary.updated, summary.header.created)));
        }
        Ok(summaries)
    }

    /// Nothing, for a folder that has no log yet.
    fn summary(&self, id: &str, workspace: &Utf8Path) -> Option<Summary> {
        let updated =
            milliseconds(self.folder(id).ok()?.join(LOG_FILE).metadata().ok()?.modified().ok()?);
        let (Head { header, past }, reader) = match self.read_start(id) {
            Ok(start) => start,
            Err(damage) => {
                let parent = id.rsplit_once('.').map(|(parent, _)| parent.to_owned());
                let header = Header::new(VERSION, id, workspace, updated).with_parent(parent);
                return Some(Summary::new(header, updated).with_damage(damage.to_string()));
            }
        };
        let (mut request, mut read) = (None, 0);
        let mut look = |line: &[u8]| {
            if request.is_some() || read > TITLE_WINDOW {
                return ControlFlow::Break(());
            }
            read += line.len();
            let event = serde_json::from_slice::<Logged>(line).ok();
            request = event.and_then(|it| it.entry.record::<Queued>());
            request.take_if(|it| !it.queued.is_request());
            ControlFlow::Continue(())
        };
        drop(past::lines(&self.root.join(id), &past, &mut look));
        let _ = reader.split(b'\n').map_while(Result::ok).try_for_each(|line| look(&line));
        let title = request.map(|request| text::headline(&request.queued.text(), 100));
        Some(Summary::new(header, updated).with_title(title.unwrap_or_default()))
    }
}
