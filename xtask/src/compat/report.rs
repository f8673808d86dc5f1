//! The matrix as a table, as JSON, as Markdown and as JUnit.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{Cell, Outcome};

pub(super) struct Report {
    pub cores: Vec<String>,
    /// Row by row, each in the order of the cores.
    pub cells: Vec<Cell>,
}

impl Report {
    pub fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        let json = json!({ "version": 1, "cores": self.cores, "cells": self.cells });
        fs::write(folder.join("matrix.json"), format!("{json:#}\n"))?;
        fs::write(folder.join("matrix.md"), self.markdown())?;
        Ok(fs::write(folder.join("junit.xml"), self.junit())?)
    }

    pub fn summary(&self) -> String {
        let count = |outcome| self.cells.iter().filter(|cell| cell.outcome == outcome).count();
        let counts = [Outcome::Pass, Outcome::Fail, Outcome::Refused, Outcome::NotRun];
        let counts = counts.map(|outcome| format!("{} {}", count(outcome), outcome.word()));
        let unexpected = self.cells.iter().filter(|cell| !cell.is_expected).count();
        format!("{}; {unexpected} unexpected", counts.join(", "))
    }

    pub fn table(&self) -> String {
        let grid = self.grid();
        let width = |column: usize| grid.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let line = |row: &Vec<String>| {
            let padded =
                row.iter().enumerate().map(|(column, it)| format!("{it:0$}", width(column)));
            padded.collect::<Vec<_>>().join("   ").trim_end().to_owned()
        };
        let lines = grid.iter().map(line).chain([String::new()]).chain(self.notes());
        lines.collect::<Vec<_>>().join("\n")
    }

    fn markdown(&self) -> String {
        let line = |row: &Vec<String>| {
            format!(
                "| {} |",
                row.iter().map(|it| markdown_text(it)).collect::<Vec<_>>().join(" | ")
            )
        };
        let mut lines: Vec<_> = self.grid().iter().map(line).collect();
        lines.insert(1, format!("|{}", "---|".repeat(self.cores.len() + 1)));
        lines.extend([String::new(), self.summary(), String::new()]);
        lines.extend(self.notes().map(|note| format!("- {}", markdown_text(&note))));
        lines.join("\n") + "\n"
    }

    /// A case fails if its result is unexpected, so a fixture that fails as it should passes here.
    fn junit(&self) -> String {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for core in &self.cores {
            let cells: Vec<_> = self.cells.iter().filter(|cell| cell.core == *core).collect();
            let (core, tests) = (xml_text(core), cells.len());
            let failures = cells.iter().filter(|cell| !cell.is_expected).count();
            xml += &format!(
                "  <testsuite name=\"{core}\" tests=\"{tests}\" failures=\"{failures}\">\n"
            );
            for cell in cells {
                let (name, why, seconds) =
                    (xml_text(&cell.row), xml_text(&cell.why()), cell.seconds);
                let body = match cell.outcome {
                    _ if !cell.is_expected => format!("<failure message=\"{why}\"/>"),
                    _ if cell.incompatible.is_some() => format!("<skipped message=\"{why}\"/>"),
                    Outcome::NotRun => format!("<skipped message=\"{why}\"/>"),
                    Outcome::Pass => String::new(),
                    Outcome::Fail | Outcome::Refused => format!("<system-out>{why}</system-out>"),
                };
                xml += &format!(
                    "    <testcase classname=\"{core}\" name=\"{name}\" time=\"{seconds:.3}\">{body}</testcase>\n"
                );
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }

    fn grid(&self) -> Vec<Vec<String>> {
        let heading = ["row".to_owned()].into_iter().chain(self.cores.clone()).collect();
        let row = |cells: &[Cell]| {
            [cells[0].row.clone()].into_iter().chain(cells.iter().map(Cell::label)).collect()
        };
        [heading].into_iter().chain(self.cells.chunks(self.cores.len()).map(row)).collect()
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let notable =
            self.cells.iter().filter(|cell| cell.outcome != Outcome::Pass || !cell.is_expected);
        notable.map(|cell| format!("{} in {}: {}", cell.row, cell.core, cell.why()))
    }
}

impl Cell {
    fn label(&self) -> String {
        let word = self.outcome.word();
        match self.outcome {
            _ if !self.is_expected => format!("{} (UNEXPECTED)", word.to_uppercase()),
            _ if self.incompatible.is_some() => "incompatible (declared)".into(),
            Outcome::Pass | Outcome::NotRun => word.into(),
            Outcome::Fail | Outcome::Refused => format!("{word} (as expected)"),
        }
    }

    /// On one line, and with no control characters.
    fn why(&self) -> String {
        let declared =
            self.incompatible.as_ref().map(|why| format!("declared incompatible: {why}. "));
        let reason =
            self.reason.as_deref().unwrap_or("it passed, which matrix.yml does not expect");
        format!("{}{reason}", declared.unwrap_or_default()).replace(char::is_control, " ")
    }
}

impl Outcome {
    fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Refused => "refused",
            Self::NotRun => "not run",
        }
    }
}

fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn markdown_text(text: &str) -> String {
    let escape = |it: char| "\\`*_[]<>|&".contains(it).then_some('\\').into_iter().chain([it]);
    text.chars().flat_map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_stays_text_in_every_format() {
        let cell = |core: &str, incompatible: Option<&str>| Cell {
            row: "web".into(),
            core: core.into(),
            outcome: Outcome::Fail,
            reason: Some("<b>\"a|b\"\x1b".into()),
            incompatible: incompatible.map(String::from),
            is_expected: incompatible.is_some(),
            seconds: 0.0,
        };
        let cells = vec![cell("new", None), cell("old", Some("too old"))];
        let report = Report { cores: vec!["new".into(), "old".into()], cells };
        assert!(report.table().contains("web   FAIL (UNEXPECTED)   incompatible (declared)"));
        assert!(report.markdown().contains("- web in new: \\<b\\>\"a\\|b\" \n"));
        assert!(report.junit().contains("<failure message=\"&lt;b&gt;&quot;a|b&quot; \"/>"));
        assert!(report.junit().contains("<skipped message=\"declared incompatible: too old. "));
    }
}
