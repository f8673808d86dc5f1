//! What people write.

use dashr_conventions::servers::Server;
use dashr_conventions::{Places, Settings, Variables, commands, front_matter};
use dashr_preset::{Finder, Preset, Setting};
use dashr_sdk::prelude::*;

use crate::hosts::Hosts;
use crate::rule::{Anchor, Deed, Rule, Subject};
use crate::shell::Line;
use crate::{SCRATCH, scratch_file};

#[path = "../../plugins/ipython/src/remote/address.rs"]
mod address;
#[path = "../../distro/src/git.rs"]
mod git;
#[path = "../../distro/src/npm/names.rs"]
mod npm;
#[path = "../../host/src/slash.rs"]
mod slash;
#[path = "../../plugins/instructions/src/commands/template.rs"]
mod template;

const PREFIX: &str = "npm:";

fn places() -> Places {
    let folder = || SCRATCH.clone();
    Places { workspace: folder(), project: vec![folder()], user: None, home: SCRATCH.join("home") }
}

/// A session that stores a preset gets the same one back.
pub fn preset(text: &str) {
    drop(Setting::parse(text));
    let path = scratch_file("preset.yml", text.as_bytes());
    let Ok(preset) = Finder::new(SCRATCH.clone(), Vec::new()).load(path.as_str()) else { return };
    let again = Preset::from_record(&preset.record()).unwrap();
    assert_eq!(again.record(), preset.record());
    let variables = [("A", "1"), ("B", ""), ("C", "true")].into_iter().collect();
    assert_eq!(again.plugins(&variables).ok(), preset.plugins(&variables).ok());
    let mut catalog = dashr_preset::Catalog::new(&[]);
    dashr_sdk::linked().into_iter().for_each(|plugin| catalog.insert(plugin, ""));
    drop(preset.show(&catalog, &variables));
}

/// Takes any config, so that a preset's variables are expanded.
#[plugin(name = "any")]
async fn any(_: Context, _: serde_json::Map<String, Value>) -> Result<()> {
    Ok(())
}

/// Whatever a project's settings and servers would run needs trust.
pub fn claude(json: &[u8]) {
    scratch_file(".claude/settings.json", json);
    scratch_file(".mcp.json", json);
    let settings: Vec<_> = Settings::all(&places()).into_iter().flatten().collect();
    assert!(Settings::hooks_of(&settings).all(|(file, hook)| file.running(hook).is_some()));
    for server in Server::all(&places(), &settings).into_iter().flatten() {
        assert!(server.item(&places()).is_some());
        drop(server.config(&Variables::from([("A".into(), "${A}".into())])));
    }
}

/// A typed command on the first line, and then its file. Arguments never become a shell's code.
pub fn command(text: &str) {
    let (typed, file) = text.split_once('\n').unwrap_or(("", text));
    let (name, arguments) = slash::command_in(typed).unwrap_or_default();
    assert!(!name.contains(['/', ' ']) && typed.trim_end().ends_with(arguments));
    let Ok(template) = template::Template::parse(name, file) else { return };
    let (yaml, _) = front_matter::split_if_any(file).unwrap();
    assert!(front_matter::field(&yaml, "name").is_none_or(|it| !it.contains('\n')));
    let lines = commands::shell_lines(&template.body);
    let outputs = lines.iter().map(|(place, _)| (place.clone(), String::new())).collect();
    template.fill(arguments, &Variables::new(), outputs).unwrap();
    for (_, line) in lines {
        let [one, other] = ["one", "other"].map(|it| template.script(line, it).unwrap());
        assert!(one == other || one.replacen("set -- one\n", "set -- other\n", 1) == other);
    }
}

/// A command on a line before or after any others is found, unless the whole counts as unclear.
pub fn shell(source: &str) {
    let is_seen = |source: String| {
        let line = Line::parse(&source);
        line.is_unclear || line.parts.iter().any(|it| it.spellings.contains(&"git push".into()))
    };
    assert!(is_seen(format!("git push\n{source}")));
    let goes_on = source.ends_with('\\') || source.contains("<<");
    assert!(goes_on || Line::parse(source).is_unclear || is_seen(format!("{source}\ngit push")));
}

/// A rule, and then what it may be about. As `deny` it covers all that it does as `allow`.
pub fn rule(text: &str) {
    let (rule, subject) = text.split_once('\n').unwrap_or((text, ""));
    let anchor = Anchor { places: &places(), root: SCRATCH.clone() };
    let [Ok(allow), Ok(deny)] = [false, true].map(|it| Rule::parse(rule, &anchor, it)) else {
        return;
    };
    let path = crate::action::absolute(&SCRATCH, subject);
    let deeds = [
        ("Bash", Subject::Command { text: subject.into(), spellings: vec![], only_reads: false }),
        ("Edit", Subject::File { named: path.clone(), real: path }),
        ("WebFetch", Subject::Name(subject.into())),
    ];
    for deed in deeds.map(|(tool, subject)| Deed { tool: tool.into(), subject }) {
        assert!(!allow.covers(&deed) || deny.covers(&deed));
    }
}

/// Hosts, sources of plugins and Jupyter's URLs. What is recorded of one reads back as the same.
pub fn addresses(text: &str) {
    for text in text.lines() {
        if let Ok(hosts) = Hosts::new(&[text.into()]) {
            assert!(!hosts.admit("unlisted.invalid", 1) || text.to_lowercase().contains("invalid"));
            assert!(hosts.listeners().iter().all(|it| it.ip().is_loopback()));
        }
        let repository = git::Repository::new(text, None);
        if let Some(label) =
            repository.or(git::Repository::on_github(text, None)).map(|it| it.label())
        {
            assert!(!label.starts_with('-'));
            assert_eq!(git::Repository::new(&label, None).unwrap().label(), label);
        }
        if let Ok(origin) = npm::Origin::parse(text) {
            assert_eq!(npm::Origin::parse(&origin.label()[PREFIX.len()..]).unwrap(), origin);
        }
        if let Ok((url, _)) = address::parse(text) {
            assert!(url.query().is_none() && url.password().is_none() && url.path().ends_with('/'));
        }
    }
}
