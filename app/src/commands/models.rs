//! `dashr models`.

use std::process::ExitCode;

use anyhow::Result;
use dashr_sdk::llm::{Catalogue, Listing, Llm, Model};
use dashr_sdk::prelude::json;
use dashr_sdk::text;

use super::accounts::{Preset, with_providers};
use super::plugin::table;
use crate::{diagnostics, stdout};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// List and ask only this one
    provider: Option<String>,
    /// Print [{"id", "contextWindow", "maxOutputTokens", "vision", "efforts", "cost"?}]
    #[arg(long)]
    json: bool,
    /// Where that provider's API is, instead of its own URL
    #[arg(long, value_name = "URL", requires = "provider")]
    base_url: Option<String>,
    #[command(flatten)]
    preset: Preset,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Refresh the facts and prices of hosted models, in $DASHR_HOME
    Update {
        /// A copy of LiteLLM's model_prices_and_context_window.json [default: the one on GitHub]
        #[arg(long, value_name = "URL|FILE")]
        from: Option<String>,
    },
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (paths, flags) = (dashr_host::paths(None)?, args.preset.flags());
    if let Some(Command::Update { from }) = args.command {
        let updated = with_providers(&paths, &flags, async |launch| {
            launch.service::<dyn Catalogue>().await?.update(from).await
        });
        diagnostics::line(updated.await?);
        return Ok(ExitCode::SUCCESS);
    }
    let listing = Listing::new().with_provider(args.provider).with_base_url(args.base_url);
    let listed = with_providers(&paths, &flags, async |launch| {
        launch.service::<dyn Llm>().await?.models(listing).await
    });
    let models = listed.await?;
    if args.json {
        stdout::json(&models.iter().map(as_json).collect::<Vec<_>>())?;
    } else if models.is_empty() {
        diagnostics::line("No model was found; run `dashr login`, or give a server one to serve.");
    } else {
        let head =
            ["model", "window", "images", "$ in", "$ out (a million tokens)"].map(String::from);
        table(&[head].into_iter().chain(models.iter().map(as_row)).collect::<Vec<_>>())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_json(model: &Model) -> serde_json::Value {
    let mut facts = json!({
        "id": model.id(),
        "contextWindow": model.context_window,
        "maxOutputTokens": model.max_output_tokens,
        "vision": model.vision,
        "efforts": model.efforts,
    });
    if let Some(cost) = &model.cost {
        facts["cost"] = json!(cost);
    }
    facts
}

fn as_row(model: &Model) -> [String; 5] {
    let [input, output] = match &model.cost {
        Some(cost) => [cost.input, cost.output].map(|rate| rate.to_string()),
        None => ["?"; 2].map(String::from),
    };
    // A server chose the name.
    let id = text::inert(&text::headline(&model.id(), 200));
    [
        id,
        model.context_window.to_string(),
        (if model.vision { "yes" } else { "no" }).into(),
        input,
        output,
    ]
}
