//! A first start with no model, or with no sandbox that the machine can enforce.

use dashr_sdk::credentials::Credentials;
use dashr_sdk::host::Paths;
use dashr_sdk::llm::{Advice, Problem};
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;

use super::Ending;
use crate::commands::accounts;
use crate::flags::Flags;
use crate::tui::news::{News, Ui};

const HOSTED: [&str; 5] = ["DeepSeek", "Anthropic", "OpenAI", "Gemini", "OpenRouter"];
const OTHERS: [&str; 3] = [
    "A model that Ollama serves",
    "Another server with OpenAI's API",
    "Watch the demo, which needs no key",
];

/// Asks the person how to get past what kept the first session from starting. It returns nothing
/// if that should be tried again, and the error if asking cannot help.
pub async fn mend(
    error: Error,
    paths: &Paths,
    flags: &mut Flags,
    ui: &Ui,
) -> Result<Option<Ending>> {
    if Advice::of(&error).is_some_and(|advice| advice.problem == Problem::NoModel) {
        return find_model(paths, flags, ui).await;
    }
    let (offer, setting) = match error.data.as_ref().and_then(|it| it["unenforceable"].as_str()) {
        Some("mode") => ("Run with full access to this machine", None),
        Some("network") => ("Run with the network open", Some("sandbox.network=true")),
        _ => return Err(error),
    };
    ui.tell(News::Notice(Notice::warning(error.message))).await;
    if ui.choose("Go on anyway?", vec!["Quit".into(), offer.into()]).await != Ok(1) {
        return Ok(Some(Ending::Quit));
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

async fn find_model(paths: &Paths, flags: &mut Flags, ui: &Ui) -> Result<Option<Ending>> {
    loop {
        let options = HOSTED.iter().chain(&OTHERS).map(ToString::to_string).collect();
        let Ok(choice) = ui.choose("Welcome. Where should the model come from?", options).await
        else {
            return Ok(Some(Ending::Quit));
        };
        let outcome = match choice.checked_sub(HOSTED.len()) {
            None => store_key(paths, HOSTED[choice], ui).await,
            Some(0) => name_model("ollama", flags, ui).await,
            Some(1) => name_model("compat", flags, ui).await,
            Some(_) => return Ok(Some(Ending::Demo)),
        };
        match outcome {
            Ok(()) => return Ok(None),
            Err(error) if error.code == Code::Cancelled => {}
            Err(error) => ui.tell(News::Notice(Notice::warning(error.message))).await,
        }
    }
}

async fn store_key(paths: &Paths, provider: &str, ui: &Ui) -> Result<()> {
    let key = ui.read(&format!("Paste your {provider} API key."), true).await?;
    let flags = Flags::default();
    let stored = accounts::with_providers(paths, &flags, async |launch| {
        launch.service::<dyn Credentials>().await?.store(&provider.to_lowercase(), &key).await
    });
    ui.say(stored.await?).await;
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
