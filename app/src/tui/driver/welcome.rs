//! A first start with no model, or with no sandbox that the machine can enforce.

use dashr_host::Launch;
use dashr_host::{Listed, stored};
use dashr_sdk::credentials::{Account, Credentials};
use dashr_sdk::host::Paths;
use dashr_sdk::llm::{Advice, Problem};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;

use super::Ending;
use crate::commands::login;
use crate::flags::Flags;
use crate::tui::news::Ui;

/// So many providers are offered at first, which leaves a digit for every option.
const FIRST_PROVIDERS: usize = 5;

/// Where a model can come from.
#[derive(Clone)]
enum Origin {
    Hosted(Account),
    MoreHosted,
    Local(&'static str),
    Demo,
}

/// Asks the person how to get past what kept the first session from starting. It returns nothing
/// if that should be tried again, and the error if asking cannot help.
pub async fn mend(
    error: Error,
    paths: &Paths,
    flags: &mut Flags,
    ui: &Ui,
) -> Result<Option<Ending>> {
    if Advice::of(&error).is_some_and(|advice| advice.problem == Problem::NoModel) {
        let launch = Launch::unattended(paths.clone()).await?;
        let found = find_model(&launch, flags, ui).await;
        launch.close().await;
        if matches!(found, Ok(None)) {
            super::trust::offer_guarded(paths, flags, ui).await?;
        }
        return found;
    }
    let (offer, setting) = match error.data.as_ref().and_then(|it| it["unenforceable"].as_str()) {
        Some("mode") => ("Run with full access to this machine", None),
        Some("network") => ("Run with the network open", Some("sandbox.network=true")),
        _ => return Err(error),
    };
    ui.warn(error.message).await;
    if ui.choose("Go on anyway?", vec!["Quit".into(), offer.into()]).await != Ok(1) {
        return Ok(Some(Ending::Parted(String::new())));
    }
    match setting {
        Some(setting) => {
            flags.no_network = false;
            flags.set.push(setting.into());
        }
        None => flags.sandbox = Some("danger-full-access".into()),
    }
    Ok(None)
}

async fn find_model(launch: &Launch, flags: &mut Flags, ui: &Ui) -> Result<Option<Ending>> {
    launch.apply(&flags.choice()?.plan(&launch.paths).await?.without_processes()).await?;
    let credentials = launch.service::<dyn Credentials>().await?;
    let accounts = credentials.accounts().await?.into_iter().map(|standing| standing.account);
    let hosted =
        accounts.filter(|it| it.gives_model).map(|it| (it.title.clone(), Origin::Hosted(it)));
    let mut origins: Vec<_> = hosted.collect();
    let more = origins.split_off(origins.len().min(FIRST_PROVIDERS));
    let others = [
        ("A model that Ollama serves", Origin::Local("ollama")),
        ("Another server with OpenAI's API", Origin::Local("compat")),
        ("Watch the demo, which needs no key", Origin::Demo),
        ("Another provider", Origin::MoreHosted),
    ];
    origins.extend(others.map(|(label, origin)| (label.to_owned(), origin)));
    loop {
        let origin = match choose(ui, "Welcome. Where should the model come from?", &origins).await
        {
            Ok(Origin::MoreHosted) => choose(ui, "Which provider?", &more).await,
            Ok(origin) => Ok(origin),
            Err(_) => return Ok(Some(Ending::Parted(String::new()))),
        };
        let outcome = match origin {
            Ok(Origin::Hosted(account)) => log_in(&*credentials, &account, ui).await,
            Ok(Origin::Local(provider)) => name_model(provider, flags, ui).await,
            Ok(_) => return Ok(Some(Ending::Demo)),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(()) => return Ok(None),
            Err(error) if error.code == Code::Cancelled => {}
            Err(error) => ui.warn(error.message).await,
        }
    }
}

async fn choose(ui: &Ui, text: &str, origins: &[(String, Origin)]) -> Result<Origin> {
    let labels = origins.iter().map(|(label, _)| label.clone()).collect();
    Ok(origins[ui.choose(text, labels).await?].1.clone())
}

async fn log_in(credentials: &dyn Credentials, account: &Account, ui: &Ui) -> Result<()> {
    let ways = vec!["Paste an API key".into(), "Sign in through a browser".into()];
    let said = if account.sign_in.is_some() && ui.choose("How?", ways).await? == 1 {
        let say = Callback::with(ui.clone(), |ui, text: String| async move {
            ui.say(text).await;
            Ok(())
        });
        let pasted = Callback::with(ui.clone(), |ui, ()| async move {
            ui.read("Waiting for the browser, or for what you paste.", false).await
        });
        credentials.sign_in(&account.name, login::browser(false, say, pasted)).await?
    } else {
        let key = ui.read(&format!("Paste your {} API key.", account.title), true).await?;
        credentials.store(&account.name, &key).await?
    };
    ui.say(said).await;
    Ok(())
}

async fn name_model(provider: &str, flags: &mut Flags, ui: &Ui) -> Result<()> {
    let mut base_url = flags.base_url.clone();
    if provider == "compat" && base_url.is_none() {
        base_url =
            Some(ui.read("What is its URL? For example, http://localhost:8080/v1", false).await?);
    }
    let model = format!("{provider}/{}", ui.read("What is the model's name there?", false).await?);
    let url = base_url.as_ref().map(|url| format!(" --base-url {url}")).unwrap_or_default();
    ui.say(format!("Next time: dashr --model {model}{url}")).await;
    (flags.model, flags.base_url) = (Some(model), base_url);
    Ok(())
}

/// The id of the stored session that the person chooses, unless they give up.
pub async fn pick_session(paths: &Paths, ui: &Ui) -> Result<Option<String>> {
    let list = async |sessions: Handle<dyn Sessions>| {
        let near = stored::near(&*sessions, &paths.workspace).await?;
        Ok(Listed::all(&*sessions, &paths.home, near).await)
    };
    let mut listed = stored::with_sessions(paths, None, list).await?;
    if listed.is_empty() {
        return Err(crate::diagnostics::usage(
            "no session has run here; `dashr session list` has those of other folders",
        ));
    }
    let chosen =
        ui.choose("Resume which session?", listed.iter().map(Listed::label).collect()).await;
    Ok(chosen.ok().map(|at| listed.swap_remove(at).summary.header.id))
}
