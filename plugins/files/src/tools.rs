//! The tools on top of the `fs` service, and what they share.

mod files;
mod images;
mod search;
mod seen;
mod sight;

use dashr_sdk::agents::Agent;
use dashr_sdk::fs::Fs;
use dashr_sdk::output::{MAX_BYTES, MAX_LINES};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output, SideEffect, Spec, Tool, Tools};

/// Where the file tools stand in a catalog.
const ORDER: i32 = 10;

async fn register<S, F>(ctx: &Context, spec: Spec, state: &S, run: fn(S, Call) -> F) -> Result<()>
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Result<Output>> + Send + 'static,
{
    let tool = Tool::new(spec, Callback::with(state.clone(), run));
    ctx.service::<dyn Tools>().await?.register(&ctx.ordered(ORDER), tool).await.map(drop)
}

/// The spec of a tool that only reads.
fn reading(spec: Spec) -> Spec {
    spec.doing(&[SideEffect::Read]).with_concurrent(true)
}

/// The spec of a tool whose first argument is `file_path`.
fn on_one_file(spec: Spec) -> Spec {
    spec.with_ordered_by("file_path".to_owned())
        .with_aliases(vec![("path".into(), "file_path".into())])
}

/// The files as an agent sees them. It may have its own copy of the workspace.
async fn files_of(agent: &Agent, fs: Handle<dyn Fs>) -> Result<Handle<dyn Fs>> {
    match fs.isolated(&agent.scope).await {
        Err(error) if error.code != Code::Unavailable => Err(error),
        isolated => Ok(isolated.ok().flatten().unwrap_or(fs)),
    }
}

/// A path as the caller meant it: from its own folder, with `~` for the user's.
fn locate(call: &Call, path: &str) -> Utf8PathBuf {
    let home = || Utf8PathBuf::try_from(std::env::home_dir()?).ok();
    match (
        Utf8Path::new(path).strip_prefix("~").ok().and_then(|rest| Some(home()?.join(rest))),
        &call.cwd,
    ) {
        (Some(in_home), _) => in_home,
        (None, Some(cwd)) => cwd.join(path),
        (None, None) => path.into(),
    }
}

/// As many whole lines as a model is shown at once, and their number.
fn fit(lines: impl Iterator<Item = String>) -> (String, usize) {
    let (mut text, mut count) = (String::new(), 0);
    for line in lines.take(MAX_LINES) {
        if count > 0 && text.len() + line.len() > MAX_BYTES {
            break;
        }
        text.extend([&line, "\n"]);
        count += 1;
    }
    (text, count)
}
