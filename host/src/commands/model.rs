//! `/model` and `/effort`.

use dashr_sdk::llm::{Listing, Llm, Model};
use dashr_sdk::prelude::*;
use dashr_sdk::user::Question;

use super::Use;
use crate::ModelChoice;
use crate::host::Host;
use crate::protocol::{Commanded, DEFAULT_EFFORT, efforts};

impl Use<'_> {
    pub(super) async fn model(&self) -> Result<Commanded> {
        let (current, llm) =
            (self.host.model().await?, self.host.launch.service::<dyn Llm>().await?);
        let name = match self.argument {
            Some(name) => name.to_owned(),
            None => {
                let models = llm.models(Listing::new().with_is_offline(true)).await;
                let options = models.unwrap_or_default().iter().map(Model::id).collect();
                let text = format!("The model is {}. Which PROVIDER/MODEL next?", current.id());
                self.ask(Question::new("", text).with_options(options).with_open_ended(true))
                    .await?
            }
        };
        let model = llm.model(Some(name)).await?;
        // Another provider has other words for its efforts.
        let effort = current.effort.filter(|_| current.provider == model.provider);
        self.host.use_model(ModelChoice { id: model.id(), effort }).await?;
        Ok(format!("From the next step on, the model is {}.", model.id()).into())
    }

    pub(super) async fn effort(&self) -> Result<Commanded> {
        let model = self.host.model().await?;
        let levels = efforts(&model);
        let level = match self.argument {
            Some(level) => level.to_lowercase(),
            None => {
                let now = model.effort.as_deref().unwrap_or(DEFAULT_EFFORT);
                let text = format!("The effort is {now}. Which next?");
                self.ask(Question::new("", text).with_options(levels.clone())).await?
            }
        };
        if !model.efforts.is_empty() && !levels.contains(&level) {
            return Err(self.misused(&format!("{} takes {}", model.id(), levels.join(", "))));
        }
        let effort = Some(level.clone()).filter(|level| level != DEFAULT_EFFORT);
        self.host.use_model(ModelChoice { id: model.id(), effort }).await?;
        Ok(format!("From the next step on, the effort is {level}.").into())
    }
}

impl Host {
    pub(crate) async fn model(&self) -> Result<Model> {
        Ok(self.agents().await?.state(&self.root()?.id).await?.model)
    }

    /// Gives the root agent a model from its next step on, and in every later resume.
    pub(crate) async fn use_model(&self, choice: ModelChoice) -> Result<()> {
        let model = self.launch.service::<dyn Llm>().await?.model(Some(choice.id.clone())).await?;
        let model = model.with_effort(choice.effort.clone());
        self.agents().await?.set_model(&self.root()?.id, model).await?;
        {
            let now = &mut *self.now.lock();
            (now.options.model, now.settings.model) = (Some(choice.clone()), Some(choice));
        }
        self.log_settings().await
    }
}
