//! The SDK's public API, against its record in `core/sdk/public-api/`.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use expect_test::expect_file;

use crate::project::{self, cargo, root};

/// The SDK, and the crates whose items it offers as its own.
const CRATES: [&str; 4] = ["api", "registry", "sdk", "wire"];

/// Panics with the difference, if there is one.
pub fn check() -> Result<()> {
    // A folder of its own, since the variable below would have cargo build everything again.
    let target = project::target().join("api");
    let mut document = cargo();
    document.args(["doc", "--quiet", "--locked", "--no-deps", "--target-dir"]).arg(&target);
    document.args(CRATES.map(|name| format!("--package=dashr-{name}")));
    // rustdoc's JSON is unstable, and this unlocks it on a stable toolchain.
    document.env("RUSTC_BOOTSTRAP", "1");
    project::run(document.env("RUSTDOCFLAGS", "-Z unstable-options --output-format json"))?;
    for name in CRATES {
        let listing = list(&target.join(format!("doc/dashr_{name}.json")))?;
        expect_file![root().join(format!("core/sdk/public-api/{name}.txt"))].assert_eq(&listing);
    }
    Ok(())
}

/// A line for each item. Of a derived trait, only the `impl` is listed.
fn list(json: &Path) -> Result<String> {
    let items = |omit_derived| {
        let builder = public_api::Builder::from_rustdoc_json(json)
            .omit_blanket_impls(true)
            .omit_auto_trait_impls(true)
            .omit_auto_derived_impls(omit_derived);
        let api = builder.build().context("reading rustdoc's JSON; lint with Rust 1.95")?;
        anyhow::Ok(api.items().map(|item| format!("{item}\n")).collect::<Vec<_>>())
    };
    let written: BTreeSet<_> = items(true)?.into_iter().collect();
    let is_listed = |item: &String| item.starts_with("impl") || written.contains(item);
    Ok(items(false)?.into_iter().filter(is_listed).collect())
}
