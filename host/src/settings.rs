//! What a session's log keeps of how it is run, beyond the preset in its header.

use dashr_distro::Plan;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Record};

use crate::board::end_of;
use crate::host::Host;
use crate::{Flag, ModelChoice, Options};

/// The newest record counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// The record of the preset that `/reload` applied, which every resume starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Value>,
    /// What `/model` and `/effort` chose, which every resume keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelChoice>,
    /// The rest is of the latest launch, and only `dashr send` and `attach` keep it. This is that
    /// launch's record of its preset, if its flags made that another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_preset: Option<Value>,
    /// Its limits, and whatever widened its sandbox.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launch_flags: Vec<Flag>,
    /// Whether it was told to ask nothing, though it ran in the background.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
}

impl Record for Settings {
    const TYPE: &'static str = "session/settings";
}

impl Settings {
    pub fn note_launch(&mut self, header: &Header, plan: &Plan, options: &Options) {
        let usual = self.preset.as_ref().or(header.preset.as_ref());
        self.launch_preset = Some(plan.record()).filter(|record| Some(record) != usual);
        let flag = |(row, key, value): (String, String, _)| {
            Flag::new("its last launch", &row, &key, value)
        };
        self.launch_flags = plan.unrecorded().into_iter().map(flag).collect();
        self.model.clone_from(&options.model);
        self.unattended = options.is_background && !options.is_attended;
    }
}

impl Host {
    /// Logs the settings if they have changed. A session that has logged nothing stays empty, so
    /// that it is not kept.
    pub(crate) async fn log_settings(&self) -> Result<()> {
        let (settings, logged) = {
            let now = self.now.lock();
            (now.settings.clone(), now.logged_settings.clone())
        };
        let session = self.root()?.session;
        if settings != logged && end_of(&*session).await? > 0 {
            self.now.lock().logged_settings = settings.clone();
            session.log(&settings).await?;
        }
        Ok(())
    }
}
