//! The list of skills that the model is given, within a budget.

use dashr_sdk::prelude::*;
use dashr_sdk::text::clip;

use super::library::Skill;

const HEADING: &str = "Skills. Before a task that one fits, read it with `skill`:";
/// The lengths at which descriptions are tried, until all of the skills fit.
const DESCRIPTION_CHARS: [usize; 4] = [1024, 400, 200, 100];

/// The nearest skills come first, so they are the last to be left out.
pub fn compose(skills: &[Arc<Skill>], budget: usize) -> String {
    let (mut text, mut shown) = (String::new(), 0);
    for length in DESCRIPTION_CHARS {
        (text, shown) = (HEADING.to_owned(), 0);
        for line in skills.iter().map(|skill| line(skill, length)) {
            if text.len() + line.len() > budget {
                break;
            }
            text += &line;
            shown += 1;
        }
        if shown == skills.len() {
            return text;
        }
    }
    format!("{text}\n`skill_search` finds the other {}.", skills.len() - shown)
}

fn line(skill: &Skill, length: usize) -> String {
    let packages: Vec<_> = skill.packages.iter().filter_map(|it| it.file_name()).collect();
    let import = match packages.is_empty() {
        true => String::new(),
        false => format!(" (Python: import {})", packages.join(", ")),
    };
    format!("\n- {}: {}{import}", skill.name, clip(&skill.description, length))
}
