//! What a model is told of the variables in a kernel that it did not fill itself.

use dashr_sdk::text;

use crate::store::Manifest;

/// A longer list ends with a count.
const MAX_NAMES: usize = 200;
const MAX_REASONS: usize = 30;

/// Which variables a kernel has got back, and which not.
#[derive(Default)]
pub struct Inventory {
    pub back: Vec<String>,
    /// Each with the reason.
    pub lost: Vec<(String, String)>,
}

impl Inventory {
    /// What a snapshot holds, before any of it is loaded.
    pub fn of(manifest: &Manifest) -> Self {
        let mut inventory = Self::default();
        for entry in &manifest.variables {
            match entry.error() {
                Some(error) => {
                    inventory.lose(entry.name(), &format!("could not be saved: {error}"))
                }
                None => inventory.back.push(entry.name().to_owned()),
            }
        }
        inventory
    }

    pub fn lose(&mut self, name: &str, reason: &str) {
        self.back.retain(|it| it != name);
        self.lost.push((name.to_owned(), text::headline(reason, 160)));
    }

    /// A line on what is back, and one on what is lost if anything is.
    pub fn describe(&self) -> String {
        let back = if self.back.is_empty() { "nothing".into() } else { list(&self.back) };
        let lost = self.describe_lost().map(|lost| format!("\n{lost}")).unwrap_or_default();
        format!("Restored: {back}.{lost}")
    }

    /// Each variable that is lost, with the reason.
    pub fn losses(&self) -> Vec<String> {
        self.lost.iter().map(|(name, reason)| format!("{name} ({reason})")).collect()
    }

    pub fn describe_lost(&self) -> Option<String> {
        let explained = self.lost.iter().enumerate().map(|(index, (name, reason))| {
            if index < MAX_REASONS { format!("{name} ({reason})") } else { name.clone() }
        });
        (!self.lost.is_empty()).then(|| format!("Lost: {}.", list(&explained.collect::<Vec<_>>())))
    }
}

/// The block that tells of a new kernel in a cell's result.
pub fn reset(cause: &str, details: &str) -> String {
    format!("<ipython_kernel_reset>\n{cause}\n{details}\n</ipython_kernel_reset>")
}

pub fn list(names: &[String]) -> String {
    let shown: Vec<_> = names.iter().take(MAX_NAMES).map(|it| text::clip(it, 260)).collect();
    match names.len().saturating_sub(MAX_NAMES) {
        0 => shown.join(", "),
        more => format!("{}, and {more} more", shown.join(", ")),
    }
}
