//! The question that a person is asked about an action, and what their answer does.

use dashr_conventions::trust::Stored;
use dashr_sdk::fs::Fs;
use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;
use dashr_sdk::user::{ALLOW, DENY, Question, User};
use similar::TextDiff;

use super::Permissions;
use super::rules::{ALL_EDITS, Verdict};
use crate::action::Action;

/// A larger file is shown as if it were new.
const MAX_COMPARED_BYTES: u64 = 1 << 20;

impl Permissions {
    pub(super) async fn ask(&self, action: &Action, verdict: Verdict) -> Result<()> {
        let is_for_session =
            matches!(&verdict, Verdict::Unruled(rules) if rules.iter().any(|it| it == ALL_EDITS));
        let (why, rules) = match verdict {
            Verdict::Allowed => return Ok(()),
            Verdict::Asked(rules) => (format!("the rule `{}`", rules.join("` and `")), rules),
            Verdict::Unruled(rules) => ("ask mode".to_owned(), rules),
        };
        let person = match self.ctx.optional::<dyn User>().await? {
            Some(person) if person.is_present().await? => person,
            _ => {
                return Err(Code::Denied.error(format!(
                    "by {why} this needs a person's approval, and nobody is here to ask"
                )));
            }
        };
        let always = match &rules[..] {
            [] => None,
            [_] if is_for_session => Some("Allow all edits in this session".to_owned()),
            _ if is_for_session => None,
            rules => {
                Some(format!("Always allow {} in this project", headline(&rules.join(", "), 200)))
            }
        };
        let options = [ALLOW.to_owned()].into_iter().chain(always.clone()).chain([DENY.to_owned()]);
        let (text, detail) = self.describe(action).await;
        let question = Question::new(&action.agent.id, text)
            .with_detail(detail)
            .with_options(options.collect())
            .with_refusals(vec![DENY.into()])
            .with_open_ended(true);
        match person.ask(question, action.cancel.clone()).await? {
            answer if answer == ALLOW => Ok(()),
            answer if answer == DENY => {
                Err(Code::Denied.error("the user refused this; do not try to get around that"))
            }
            reason if Some(&reason) != always.as_ref() => {
                Err(Code::Denied.error(format!("the user refused this, and said: {reason}")))
            }
            _ if is_for_session => {
                self.rules.write().allow_for_session(&rules, &self.places);
                Ok(())
            }
            _ => {
                self.rules.write().grant(&rules, &self.places);
                Stored::change(&self.places, |stored| stored.granted.extend(rules))
            }
        }
    }

    /// The question, and exactly what it is about.
    async fn describe(&self, action: &Action) -> (String, String) {
        let text = |key| action.text(key).unwrap_or_default();
        let path = self.places.shown(text("file_path").into());
        match (action.tool.as_str(), action.is_cells) {
            ("Bash", false) => ("Run this command?".into(), text("command").into()),
            ("Bash", true) => ("Let the cell run this command?".into(), text("command").into()),
            ("Write", true) => ("Let the cell change this file?".into(), path.to_string()),
            ("Write", false) => {
                let old = self.content(text("file_path")).await.unwrap_or_default();
                (format!("Write {path}?"), diff(&old, text("content")))
            }
            ("Edit", _) => {
                let edits = action.input["edits"].as_array().into_iter().flatten();
                let diffs = [&action.input].into_iter().chain(edits).filter_map(|edit| {
                    Some(diff(edit["old_string"].as_str()?, edit["new_string"].as_str()?))
                });
                (format!("Edit {path}?"), diffs.collect())
            }
            (tool, _) => (format!("Allow this call of {tool}?"), arguments(&action.input)),
        }
    }

    async fn content(&self, path: &str) -> Option<String> {
        let fs = self.ctx.optional::<dyn Fs>().await.ok()??;
        Utf8Path::new(path).metadata().ok().filter(|it| it.len() <= MAX_COMPARED_BYTES)?;
        Some(fs.read(path.into(), dashr_sdk::fs::Lines::new(), Cancel::new()).await.ok()?.text)
    }
}

fn diff(old: &str, new: &str) -> String {
    let diff =
        TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(old, new);
    diff.unified_diff().missing_newline_hint(false).to_string()
}

fn arguments(input: &Value) -> String {
    let shown = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) if text.contains('\n') => format!("{key}:\n  {}\n", text.replace('\n', "\n  ")),
        Some(text) => format!("{key}: {text}\n"),
        None => format!("{key}: {value}\n"),
    };
    input.as_object().into_iter().flatten().map(shown).collect()
}
