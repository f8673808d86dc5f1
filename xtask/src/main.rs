//! The project's own tasks. Run them with `cargo xtask`.

mod api;
mod bench;
mod catalogue;
mod chaos;
mod compat;
mod dist;
mod eval;
mod licences;
mod lint;
mod project;
mod terminal;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Run every test
    Test {
        /// Only the tests whose names hold one of these
        filters: Vec<String>,
    },
    /// Check formatting, lints, types, the architecture's invariants and the SDK's API
    Lint,
    /// Run the matrix of plugins and cores
    Compat(compat::Args),
    /// Make the wheel, and the archive that `distro/install.sh` installs
    Dist(dist::Args),
    /// Measure a release build against its budgets
    Bench(bench::Args),
    /// Make the bundled catalogue of models from LiteLLM's
    Catalogue(catalogue::Args),
    /// Inject seeded faults, and check that each session survives
    Chaos(chaos::Args),
    /// Score a real model on small tasks
    Eval(eval::Args),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { filters } => project::run(
            project::cargo().args(["test", "--workspace", "--no-fail-fast", "--"]).args(filters),
        ),
        Task::Lint => lint::run(),
        Task::Compat(args) => compat::run(args),
        Task::Dist(args) => dist::run(args),
        Task::Bench(args) => bench::run(args),
        Task::Catalogue(args) => catalogue::run(args),
        Task::Chaos(args) => chaos::run(args),
        Task::Eval(args) => eval::run(args),
    }
}
