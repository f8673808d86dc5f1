//! What travels as the data of an error. One error can carry both kinds.

use dashr_macros::data;
use dashr_wire::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Usage;

/// What is known of a failed attempt. It travels as the data of the error.
#[data]
#[derive(Default, PartialEq)]
pub struct Setback {
    /// The HTTP status.
    pub status: Option<u16>,
    /// How long the provider asked us to wait.
    pub retry_after_ms: Option<u64>,
    /// Whether other requests to this provider would be refused too, for now.
    #[optional]
    pub is_rate_limit: bool,
    /// What the provider counted all the same.
    pub usage: Option<Usage>,
    /// Whether the failure may pass, but the retries have run out.
    #[optional]
    pub is_exhausted: bool,
}

impl Setback {
    /// The setback that an error carries, or an empty one.
    pub fn of(error: &Error) -> Self {
        error.data.as_deref().and_then(|data| Self::deserialize(data).ok()).unwrap_or_default()
    }

    /// The error, carrying this setback.
    pub fn attach(&self, error: Error) -> Error {
        let advice = Advice::of(&error);
        let error = error.with_data(json!(self));
        advice.into_iter().fold(error, |error, advice| advice.attach(error))
    }
}

/// A failure that the person can mend, in parts, so that no front end has to read a message.
#[data]
#[derive(PartialEq)]
pub struct Advice {
    /// Its kind.
    pub problem: Problem,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
    /// The provider that it is about, which is also the name of its account.
    pub provider: Option<String>,
}

/// What keeps a model from answering.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Problem {
    /// None is set, and no provider has a key.
    NoModel,
    /// Its provider needs a key, and has none.
    NoKey,
    /// Its provider did not take the key.
    KeyRefused,
    /// The account has run out of money.
    NoCredit,
    /// The URL or the model's name is wrong.
    NotFound,
    /// The model, or a filter in front of it, declined the conversation.
    Declined,
    /// A problem that this version does not know.
    #[serde(untagged)]
    Other(String),
}

impl Advice {
    /// The advice that an error carries.
    pub fn of(error: &Error) -> Option<Self> {
        Self::deserialize(error.data.as_deref()?).ok()
    }

    /// The error, carrying this advice beside its other data.
    pub fn attach(&self, mut error: Error) -> Error {
        let mut data = error.data.take().map_or(Value::Null, |data| *data);
        match (&mut data, json!(self)) {
            (Value::Object(fields), Value::Object(own)) => fields.extend(own),
            (data, own) => *data = own,
        }
        error.with_data(data)
    }
}
