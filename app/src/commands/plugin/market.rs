//! `dashr plugin market`, and `dashr plugin search`.

use anyhow::Result;
use dashr_distro::market::{Hit, Markets};
use dashr_sdk::text;
use dashr_transcript::counted;
use serde_json::json;

use super::table;
use crate::{diagnostics, stdout};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a market; none of its plugins is added
    Add {
        /// A folder with a marketplace.json, a git URL with an optional #REVISION, or OWNER/NAME
        /// on GitHub
        source: String,
    },
    /// List the markets
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Fetch a market's list again
    Update {
        /// Its name [default: all]
        name: Option<String>,
    },
    /// Forget a market; what was added from it stays
    Remove {
        /// Its name
        name: String,
    },
}

pub async fn run(markets: &Markets, command: Command) -> Result<()> {
    match command {
        Command::Add { source } => {
            let market = markets.add(&source).await?;
            let (name, count) = (&market.name, counted(market.count(), "plugin"));
            stdout::line(format!(
                "Added the market `{name}`, with {count}. `dashr plugin search WORDS` finds one, \
                 and `dashr plugin add NAME@{name}` adds it."
            ))?;
        }
        Command::List { json } => list(markets, json)?,
        Command::Update { name } => {
            for name in name.map_or_else(|| markets.names(), |name| vec![name]) {
                markets.refresh(&name).await?;
                stdout::line(format!(
                    "`{name}` has {}.",
                    counted(markets.get(&name)?.count(), "plugin")
                ))?;
            }
        }
        Command::Remove { name } => {
            markets.remove(&name)?;
            stdout::line(format!("Removed the market `{name}`."))?;
        }
    }
    Ok(())
}

pub fn search(markets: &Markets, query: &str, as_json: bool) -> Result<()> {
    let hits = markets.search(query, warn);
    if as_json {
        return Ok(stdout::json(&hits)?);
    }
    if hits.is_empty() {
        diagnostics::line("Nothing was found. `dashr plugin market add` adds a market to search.");
    }
    let row = |it: &Hit| [format!("{}@{}", it.name, it.market), text::clip(&it.description, 100)];
    table(&hits.iter().map(row).collect::<Vec<_>>())
}

fn list(markets: &Markets, as_json: bool) -> Result<()> {
    let (mut rows, mut objects) = (Vec::new(), Vec::new());
    for name in markets.names() {
        let market = markets.get(&name).map_err(warn).ok();
        let (source, count) = market.as_ref().map(|it| (it.source(), it.count())).unzip();
        objects.push(json!({ "name": name, "source": source, "plugins": count }));
        rows.push([
            name,
            count.map_or("unreadable".into(), |it| counted(it, "plugin")),
            source.unwrap_or("").into(),
        ]);
    }
    if as_json { Ok(stdout::json(&objects)?) } else { table(&rows) }
}

fn warn(error: dashr_sdk::Error) {
    diagnostics::line(format_args!("warning: {error}"));
}
