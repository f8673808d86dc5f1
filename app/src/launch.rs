//! Launches for the commands that have nobody to ask.

use dashr_host::{Choice, Launch, Mounted, Nobody};
use dashr_sdk::Service;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Sessions};
use dashr_sdk::user::Notice;

use crate::diagnostics::{self, usage};
use crate::flags::Flags;

/// A launch whose notices go to stderr.
pub async fn headless(paths: Paths) -> Result<Launch> {
    let launch = Launch::new(paths, Arc::new(Nobody)).await?;
    let show = |(), notice: Notice| async move {
        diagnostics::notice(&notice);
        Ok(())
    };
    launch.ctx.on((), show).await?;
    Ok(launch)
}

/// Mounts the preset that the flags select.
pub async fn mount(launch: &Launch, flags: &Flags) -> Result<Mounted> {
    launch.mount(&flags.choice()?, session_to_resume(&launch.paths, flags).await?).await
}

/// A launch in which only `sessions` is mounted.
pub async fn store(paths: &Paths) -> Result<Launch> {
    let launch = headless(paths.clone()).await?;
    launch.mount_only(&Choice::default(), &[<dyn Sessions>::NAME]).await?;
    Ok(launch)
}

async fn session_to_resume(paths: &Paths, flags: &Flags) -> Result<Option<Header>> {
    if flags.resume.is_none() && !flags.continue_last {
        return Ok(None);
    }
    let store = headless(paths.clone()).await?;
    let found = async {
        let chosen = Choice::of(flags.preset.clone());
        store.mount_only(&chosen, &[<dyn Sessions>::NAME]).await?;
        let sessions = store.service::<dyn Sessions>().await?;
        match &flags.resume {
            Some(prefix) => sessions.find(prefix).await,
            None => newest_in(&*sessions, &paths.workspace).await,
        }
    };
    let found = found.await;
    store.close().await;
    match found? {
        Header { id, parent: Some(_), .. } => Err(usage(format!(
            "{id} is a child's session; resume its root, or make it one with `dashr session fork {id}`"
        ))),
        header => Ok(Some(header)),
    }
}

async fn newest_in(sessions: &dyn Sessions, workspace: &Utf8Path) -> Result<Header> {
    let mut headers = sessions.list(None).await?.into_iter().map(|summary| summary.header);
    headers.find(|header| header.cwd == workspace).ok_or_else(|| {
        usage(format!(
            "no session has run in {workspace}; leave out --continue, or name one with --resume"
        ))
    })
}
