//! `glob` and `grep`.

use dashr_sdk::fs::{Fs, Search, Skipped};
use dashr_sdk::prelude::*;
use dashr_sdk::text::inert;
use dashr_sdk::tools::{Call, Output, Spec, Tools};

use super::{files_of, fit, locate, reading, register};

/// The most matches for a program, and for a model that reads them all.
const MAX_MATCHES: usize = 10_000;
const MAX_MATCHES_SHOWN: usize = 250;

const GLOB: &str = "Lists the files that match a glob such as `**/*.py`, less git-ignored ones.

`*` stays within one folder, `**` crosses folders, and `{a,b}` is either. The paths are sorted, \
and relative to the folder searched. An ignored folder is searched if you name it.";

const GREP: &str = "Finds the lines that match a regex, skipping git-ignored files.

The syntax is ripgrep's; start with `(?i)` to ignore case. path is a file or a folder. Of a line \
over 2,000 bytes only the part around the match is given. What could not be searched is in skipped.";

/// Offers `glob` and `grep`.
#[plugin(name = "search", inject = [Fs, Tools], smoke = include_str!("../../smoke/search.yml"))]
async fn search(ctx: Context) -> Result<()> {
    // In a cell, `glob` is Python's module.
    let spec =
        Spec::typed::<GlobArgs, GlobValue>("glob", GLOB).with_function_name("file_glob".to_owned());
    let fs = ctx.service::<dyn Fs>().await?;
    register(&ctx, reading(spec), &fs, glob).await?;
    register(&ctx, reading(Spec::typed::<GrepArgs, GrepValue>("grep", GREP)), &fs, grep).await
}

/// A line for each thing that a search left out.
fn remarks(skipped: &[Skipped]) -> String {
    skipped.iter().map(|it| format!("\n[Skipped {}: {}]", it.path, it.reason)).collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GlobArgs {
    pattern: String,
    path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct GlobValue {
    root: String,
    paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    skipped: Vec<Skipped>,
}

async fn glob(fs: Handle<dyn Fs>, call: Call) -> Result<Output> {
    let fs = files_of(&call.agent, fs).await?;
    let args: GlobArgs = call.parse()?;
    let root = locate(&call, args.path.as_deref().unwrap_or("."));
    let listing = fs.glob(root, args.pattern, call.cancel.clone()).await?;
    let (root, paths) = (listing.root.into_string(), listing.paths);
    let paths: Vec<_> = paths.into_iter().map(Utf8PathBuf::into_string).collect();
    let text = call.is_direct.then(|| match fit(paths.iter().cloned()) {
        (_, 0) => {
            format!(
                "No file in {root} matches. `*` stays within one folder; `**/` goes below. \
                 Git-ignored files count only if you spell out their name or folder."
            )
        }
        (text, shown) if shown == paths.len() => format!("In {root}:\n{text}"),
        (text, shown) => {
            format!("In {root}:\n{text}[and {} more; narrow the pattern]", paths.len() - shown)
        }
    });
    let text = text.map(|text| text + &remarks(&listing.skipped));
    Ok(Output::of(&GlobValue { root, paths, skipped: listing.skipped })?.with_text(text))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GrepArgs {
    pattern: String,
    path: Option<String>,
    /// A glob such as `*.py`.
    include: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct GrepValue {
    matches: Vec<Hit>,
    truncated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    skipped: Vec<Skipped>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Hit {
    path: String,
    line_number: u64,
    line: String,
}

async fn grep(fs: Handle<dyn Fs>, call: Call) -> Result<Output> {
    let fs = files_of(&call.agent, fs).await?;
    let args: GrepArgs = call.parse()?;
    let limit = if call.is_direct { MAX_MATCHES_SHOWN } else { MAX_MATCHES };
    let search = Search::new(args.pattern, limit).with_include(args.include);
    let given = Utf8PathBuf::from(args.path.unwrap_or_default());
    let found = fs.grep(locate(&call, given.as_str()), search, call.cancel.clone()).await?;
    // As with grep itself, a path starts as the caller wrote it, so it can be used as it is.
    let hits = found.matches.into_iter().map(|hit| Hit {
        path: match hit.path.strip_prefix(&found.root) {
            Ok(rest) if rest == "" => given.to_string(),
            Ok(rest) if given == "." => rest.to_string(),
            Ok(rest) => given.join(rest).into(),
            Err(_) => hit.path.to_string(),
        },
        line_number: hit.line_number,
        line: hit.line,
    });
    let value =
        GrepValue { matches: hits.collect(), truncated: found.truncated, skipped: found.skipped };
    let text = call.is_direct.then(|| {
        let lines = value
            .matches
            .iter()
            .map(|it| format!("{}:{}:{}", it.path, it.line_number, inert(&it.line)));
        match fit(lines) {
            (_, 0) => "No line matches.".to_owned(),
            (text, shown) if shown == value.matches.len() && !value.truncated => text,
            (text, _) => text + "[There are more; narrow the pattern, the path or include.]",
        }
    });
    Ok(Output::of(&value)?.with_text(text.map(|text| text + &remarks(&value.skipped))))
}
