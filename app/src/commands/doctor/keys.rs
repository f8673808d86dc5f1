//! Which keys there are, and which model they choose. No model is called.

use std::os::unix::fs::PermissionsExt;

use dashr_distro::credentials::CREDENTIALS_FILE;
use dashr_sdk::credentials::{Credentials, Source, Standing};
use dashr_sdk::host::Paths;
use dashr_sdk::llm::Llm;

use super::Check;
use crate::commands::accounts::with_providers;
use crate::flags::Flags;

pub async fn checks(paths: &Paths, flags: &Flags) -> Vec<Check> {
    let checked = with_providers(paths, flags, async |launch| {
        let accounts = launch.service::<dyn Credentials>().await?.accounts().await?;
        let mut checks: Vec<_> = accounts.iter().filter_map(key).collect();
        if checks.is_empty() {
            checks.push(Check::warning("keys", "no provider has one", "run `dashr login`"));
        }
        checks.push(match launch.service::<dyn Llm>().await?.model(None).await {
            Ok(model) => {
                let id = model.id();
                Check::ok("model", format!("{id}; it was not called, as `--model {id}` would"))
            }
            Err(error) => Check::error("model", &error),
        });
        Ok(checks)
    });
    let mut checks = checked.await.unwrap_or_else(|error| vec![Check::error("keys", &error)]);
    let file = paths.home.join(CREDENTIALS_FILE);
    if file.metadata().is_ok_and(|it| it.permissions().mode() & 0o077 != 0) {
        let detail = format!("other users have access to {file}");
        checks.push(Check::warning("keys", detail, "give it mode 600 with chmod"));
    }
    checks
}

fn key(standing: &Standing) -> Option<Check> {
    let source = match standing.source.as_ref()? {
        Source::Variable(variable) => format!("from {variable}"),
        Source::Command => "from its `key_command`".into(),
        Source::SignIn => "signed in".into(),
        _ => "stored".into(),
    };
    Some(Check::ok("key", format!("{}, {source}", standing.account.name)))
}
