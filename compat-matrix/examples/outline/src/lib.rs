//! A tool: `outline` lists what a source file defines, so that a model can read only that part.

use dashr_sdk::fs::{Fs, Search};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Tool, Tools};

dashr_sdk::export!();

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The most definitions to list for one file.
    #[schemars(range(min = 1))]
    limit: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { limit: 300 }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    file_path: String,
}

#[derive(Serialize, JsonSchema)]
struct Outline {
    definitions: Vec<Definition>,
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
struct Definition {
    line: u64,
    text: String,
}

/// Offers `outline`, which lists the definitions in a source file.
#[plugin(name = "outline", inject = [Fs, Tools], smoke = include_str!("../smoke.yml"))]
async fn setup(ctx: Context, config: Config) -> Result<()> {
    let state = (ctx.service::<dyn Fs>().await?, config.limit);
    let description = "Lists a file's functions, types or headings, with their line numbers.";
    let tool = Tool::typed("outline", description, state, outline).concurrent();
    ctx.service::<dyn Tools>().await?.register(&ctx, tool).await?;
    Ok(())
}

/// Going through `fs`, and not `std::fs`, keeps the tool under the sandbox's policy.
async fn outline((fs, limit): (Handle<dyn Fs>, usize), args: Args, call: Call) -> Result<Outline> {
    let pattern = pattern_for(Utf8Path::new(&args.file_path))?;
    let path = call.cwd.unwrap_or_default().join(&args.file_path);
    let found = fs.grep(path, Search::new(pattern, limit), call.cancel).await?;
    let definitions = found.matches.into_iter().map(|it| Definition {
        line: it.line_number,
        text: it.line.trim_end_matches([' ', '{']).to_owned(),
    });
    Ok(Outline { definitions: definitions.collect(), truncated: found.truncated })
}

fn pattern_for(path: &Utf8Path) -> Result<&'static str> {
    match path.extension().unwrap_or_default().to_lowercase().as_str() {
        "rs" => {
            Ok(r"^\s*(pub(\(\w+\))? )?(async |const |unsafe )*(fn|struct|enum|trait|impl|mod)\b")
        }
        "py" | "pyi" => Ok(r"^\s*(async def|def|class) "),
        "go" => Ok(r"^(func|type) "),
        "js" | "jsx" | "ts" | "tsx" => {
            Ok(r"^\s*(export )?(default )?(async )?(function|class|interface|enum)\b")
        }
        "md" => Ok(r"^#{1,6} "),
        _ => Err(Code::InvalidArgs.error(format!(
            "{path} is not Rust, Python, Go, JavaScript, TypeScript or Markdown; use grep"
        ))),
    }
}
