//! A policy: a listener on the tool pipeline that refuses force-pushes.
//!
//! It guards against a model's habits, and not against its ingenuity: a script, an alias or a
//! cell's own subprocess gets past it. Protect the branch on the server too.

use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output};

dashr_sdk::export!();

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Whether to let `--force-with-lease` through.
    allow_lease: bool,
}

/// Refuses a `bash` call that would force-push.
#[plugin(name = "no-force-push", smoke = include_str!("../smoke.yml"))]
async fn setup(ctx: Context, config: Config) -> Result<()> {
    // Every call passes here, whether it comes from the model, a cell or another tool.
    ctx.wrap(config, guard).await?;
    Ok(())
}

async fn guard(config: Config, call: Call, next: Next<Call>) -> Result<Output> {
    let script = call.arguments["command"].as_str().unwrap_or_default();
    if call.name == "bash" && force_pushes(script, &config) {
        return Err(Code::Denied.error("force-pushes are not allowed; push a new commit or branch"));
    }
    next.run().await
}

fn force_pushes(script: &str, config: &Config) -> bool {
    let forces = |word: &String| match word.strip_prefix("--") {
        Some(option) if option.starts_with("force-with-lease") => !config.allow_lease,
        Some(option) => matches!(option, "force" | "mirror"),
        None => word.starts_with('+') || word.starts_with('-') && word.contains('f'),
    };
    script.replace("\\\n", "").split(['\n', ';', '&', '|', '(', ')']).any(|command| {
        let words: Vec<_> = shlex::Shlex::new(command).collect();
        let git = words.iter().skip_while(|word| word.rsplit('/').next() != Some("git"));
        git.skip_while(|word| *word != "push").any(forces)
    })
}

#[cfg(test)]
mod tests {
    use dashr_sdk::testkit::Bench;

    use super::*;

    #[tokio::test]
    async fn only_force_pushes_are_refused() -> Result<()> {
        let bench = Bench::with("no-force-push", json!({ "allow_lease": true })).await?;
        bench.stub_tool("bash", json!("ran")).await?;
        let cases = [
            ("git push --force", true),
            ("make && git -C app push -uf origin main", true),
            ("/usr/bin/git push origin \\\n  +main", true),
            ("git push --force-with-lease", false),
            ("git push --follow-tags; rm -f log", false),
            ("git commit -m 'never push --force'", false),
        ];
        for (command, is_refused) in cases {
            let outcome = bench.call("bash", json!({ "command": command })).await;
            let expected = if is_refused { Err(Code::Denied) } else { Ok(json!("ran")) };
            assert_eq!(outcome.map(|it| it.value).map_err(|it| it.code), expected, "{command}");
        }
        bench.finish().await
    }
}
