//! What the sandbox enforces here.

use dashr_sdk::Service;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;

use super::{Check, probe};
use crate::flags::Flags;
use dashr_host::Launch;

pub async fn checks(paths: &Paths, flags: &Flags) -> Vec<Check> {
    probe("sandbox", paths, flags, Some(<dyn Sandbox>::NAME), health).await
}

async fn health(launch: &Launch) -> Result<Vec<Check>> {
    let findings = launch.service::<dyn Sandbox>().await?.health().await?;
    let checks = findings.into_iter().map(|finding| match finding.fix {
        Some(fix) => Check::warning(&finding.subject, finding.detail, fix),
        None => Check::ok(&finding.subject, finding.detail),
    });
    Ok(checks.collect())
}
