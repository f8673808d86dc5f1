//! Launches for the commands that have nobody to ask.

use dashr_host::Launch;
use dashr_sdk::Result;
use dashr_sdk::host::Paths;
use dashr_sdk::user::Notice;

use crate::diagnostics;

/// A launch whose notices go to stderr.
pub async fn headless(paths: Paths) -> Result<Launch> {
    let launch = Launch::unattended(paths).await?;
    let show = |(), notice: Notice| async move {
        diagnostics::notice(&notice);
        Ok(())
    };
    launch.ctx.on((), show).await?;
    Ok(launch)
}

/// A launch in which only `sessions` is mounted.
pub async fn store(paths: &Paths) -> Result<Launch> {
    let launch = headless(paths.clone()).await?;
    launch.mount_sessions(None).await?;
    Ok(launch)
}
