//! How two lists of variables differ, in a line for each.

use std::collections::{BTreeMap, BTreeSet};

use dashr_sdk::kernels::Variable;

use crate::store::Manifest;

/// `modified` names those that are known to differ, though their descriptions may not.
pub fn between(old: &[Variable], new: &[Variable], modified: &BTreeSet<String>) -> Vec<String> {
    let mut pairs = BTreeMap::<&str, (Option<&Variable>, Option<&Variable>)>::new();
    old.iter().for_each(|it| pairs.entry(&it.name).or_default().0 = Some(it));
    new.iter().for_each(|it| pairs.entry(&it.name).or_default().1 = Some(it));
    let line = |(name, pair): (&str, (Option<&Variable>, Option<&Variable>))| {
        let change = match pair {
            (_, None) => "deleted".into(),
            (None, Some(new)) => format!("new, {}", described(new)),
            (Some(old), Some(new)) if old.kind != new.kind => {
                format!("{} to {}", described(old), described(new))
            }
            (Some(old), Some(new)) if old.summary != new.summary => {
                lengths(&old.summary, &new.summary)
                    .unwrap_or_else(|| format!("{} to {}", old.summary, new.summary))
            }
            _ if modified.contains(name) => "changed".into(),
            _ => return None,
        };
        Some(format!("{name}: {change}"))
    };
    pairs.into_iter().filter_map(line).collect()
}

/// The names that two snapshots both have, with other contents.
pub fn modified(old: &Manifest, new: &Manifest) -> BTreeSet<String> {
    let old: BTreeMap<_, _> = old.variables.iter().map(|it| (it.name(), &it.content)).collect();
    let entries = new.variables.iter();
    let differing = entries.filter(|it| old.get(it.name()).is_some_and(|old| **old != it.content));
    differing.map(|it| it.name().to_owned()).collect()
}

fn described(variable: &Variable) -> String {
    match variable.summary.as_str() {
        "" => variable.kind.clone(),
        summary => format!("{} ({summary})", variable.kind),
    }
}

/// Such as `1,204 to 880 rows`, if two summaries differ only in their lengths.
fn lengths(old: &str, new: &str) -> Option<String> {
    let ((old, old_rest), (new, rest)) = (old.split_once(' ')?, new.split_once(' ')?);
    let (old, new) = (grouped(old)?, grouped(new)?);
    if rest.starts_with("x ") {
        return (rest == old_rest).then(|| format!("{old} to {new} rows"));
    }
    Some(format!("{old} to {new} {rest}"))
}

fn grouped(count: &str) -> Option<String> {
    let mut digits = count.replace(',', "").parse::<u64>().ok()?.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    Some(digits)
}
