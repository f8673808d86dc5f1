//! What the person is asked about how careful to be, before a session starts.

use dashr_conventions::trust::Stored;
use dashr_host::setup;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::user::Question;

use crate::flags::Flags;
use crate::tui::news::Ui;

const TRUST: &str = "Trust it";
const DECLINE: &str = "Go on without it";

/// Shows what of the project would run, unless the person has decided on all of it.
pub async fn ask(paths: &Paths, ui: &Ui) -> Result<()> {
    let survey = setup::survey(paths);
    let (places, stored) = (&survey.places, Stored::read(&survey.places));
    let items = survey.untrusted(&stored.trust);
    if items.iter().all(|item| stored.has_declined(item, places)) {
        return Ok(());
    }
    let text = "This project is set up to run programs. Its hooks and servers run as you, outside the sandbox.";
    let question = Question::new("", text)
        .with_detail(survey.describe(&items))
        .with_options(vec![TRUST.into(), DECLINE.into()])
        .with_refusals(vec![DECLINE.into()]);
    match ui.put(question, false).await.as_deref() {
        Ok(TRUST) => setup::trust(&survey, &items),
        Ok(_) => {
            Stored::change(places, |stored| items.iter().for_each(|it| stored.decline(it, places)))
        }
        // Dismissed, it is asked again next time.
        Err(_) => Ok(()),
    }
}

/// Offers to make `guarded` the default, to someone who has chosen no preset.
pub async fn offer_guarded(paths: &Paths, flags: &Flags, ui: &Ui) -> Result<()> {
    let has_chosen = flags.preset.is_some() || std::env::var_os("DASHR_PRESET").is_some();
    if has_chosen || flags.sandbox.is_some() || dashr_distro::finder(paths).own("default").is_some()
    {
        return Ok(());
    }
    let options = [
        "Usual: it writes only the workspace, and can read and reach what you can",
        "Guarded: also hide credentials, reach only package registries, ask before a push",
    ];
    if ui.choose("How far may the agent go?", options.map(String::from).into()).await == Ok(1) {
        let file = paths.home.join("presets/default.yml");
        std::fs::create_dir_all(paths.home.join("presets"))?;
        std::fs::write(&file, "extends: guarded\n")?;
        ui.say(format!("Your default preset, {file}, now extends `guarded`.")).await;
    }
    Ok(())
}
