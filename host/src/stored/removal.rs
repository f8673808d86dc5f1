//! Removes sessions, and frees what only they used.

use dashr_sdk::Service;
use dashr_sdk::checkpoints::Checkpoints;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;

use crate::{Choice, Launch};

/// Removes each of these sessions with its children, by its whole id.
pub async fn remove(paths: &Paths, ids: &[String]) -> Result<()> {
    let launch = Launch::unattended(paths.clone()).await?;
    let removing = async {
        let sessions = launch.mount_sessions(None).await?;
        for id in ids {
            sessions.remove(id).await?;
        }
        sweep(&launch).await
    };
    let removed = removing.await;
    launch.close().await;
    removed
}

/// Frees what sessions shared and none uses now. The launch must have the sessions mounted.
pub async fn sweep(launch: &Launch) -> Result<()> {
    let sweeping = async {
        // A provider that has no `sweep` shares nothing.
        let if_able = |swept: Result<()>| match swept {
            Err(error) if error.code == Code::Unavailable => Ok(()),
            swept => swept,
        };
        if_able(launch.service::<dyn Sessions>().await?.sweep().await)?;
        let services = [<dyn Sessions>::NAME, <dyn Checkpoints>::NAME];
        launch.mount_only(&Choice::default(), &services).await?;
        match launch.ctx.optional::<dyn Checkpoints>().await? {
            Some(checkpoints) => if_able(checkpoints.sweep().await),
            None => Ok(()),
        }
    };
    sweeping.await.map_err(|error| error.context("what removed sessions shared is not freed yet"))
}
