//! The results that a replay gave differently.

use std::time::Duration;

use similar::TextDiff;

use super::recording::Recording;
use crate::stdout;
use dashr_transcript::CallOutcome;

#[derive(Default)]
pub struct Report {
    compared: usize,
    interrupted: usize,
    differences: Vec<String>,
}

impl Report {
    /// Adds the results of one agent.
    pub fn compare(&mut self, recording: &Recording, results: &[CallOutcome]) {
        self.compared += recording.results.len();
        self.interrupted += recording.interrupted;
        for (index, recorded) in recording.results.iter().enumerate() {
            let (old, new) = (described(recorded), results.get(index).map(described));
            let difference = match new {
                Some(new) if new == old => continue,
                Some(new) => {
                    let diff = TextDiff::configure()
                        .timeout(Duration::from_secs(1))
                        .diff_lines(&old, &new);
                    diff.unified_diff().header("recorded", "replayed").to_string()
                }
                None => "It did not run.\n".into(),
            };
            let (id, title) = (&recording.header.id, recorded.call.title());
            self.differences.push(format!("Call {} of {id}: {title}\n{difference}", index + 1));
        }
    }

    /// Prints it, and says whether every result was the same.
    pub fn print(&self) -> std::io::Result<bool> {
        self.differences.iter().try_for_each(stdout::line)?;
        let Self { compared, interrupted, differences } = self;
        let skipped = match interrupted {
            0 => String::new(),
            _ => format!(", {interrupted} interrupted and not run again"),
        };
        stdout::line(format_args!(
            "Results: {} same, {} different{skipped}.",
            compared - differences.len(),
            differences.len()
        ))?;
        Ok(differences.is_empty())
    }
}

fn described(result: &CallOutcome) -> String {
    let failed = if result.is_error { "[failed]\n" } else { "" };
    let images = result.images.iter().map(|it| format!("[image, {} by {}]\n", it.width, it.height));
    format!("{failed}{}\n{}", result.text.trim_end(), images.collect::<String>())
}
