//! Says who failed and what to do, with nothing secret and nothing that a terminal obeys.

use dashr_sdk::credentials::{Key, Source, split_url};
use dashr_sdk::llm::{Advice, Problem, Setback};
use dashr_sdk::prelude::*;
use dashr_sdk::text;
use reqwest::Url;

use super::Endpoint;

/// A shorter key is a placeholder for a local server, and hiding it would only garble a message.
const MIN_SECRET: usize = 6;

impl Endpoint {
    pub(super) fn no_key(&self) -> Error {
        let cause = format!("{} has no key", self.name);
        self.advised(Code::Config.error(cause), Problem::NoKey, self.key_remedy(None))
    }

    pub(super) fn explain(
        &self,
        mut error: Error,
        who: &str,
        base: &Url,
        key: Option<&Key>,
    ) -> Error {
        // A server may repeat whatever it was sent.
        let in_headers = self.settings.headers.values().filter_map(|it| it.rsplit(' ').next());
        let sent = key.map(|key| key.value.as_str()).into_iter().chain(split_url(base.as_str()).1);
        for secret in sent.chain(in_headers).filter(|secret| secret.len() >= MIN_SECRET) {
            error.message = error.message.replace(secret, "[hidden]");
        }
        let said = text::inert(&text::headline(&error.message, 600));
        error.message = format!("{who} at {}: {said}", base.origin().ascii_serialization());
        let (problem, remedy) = match (Advice::of(&error), Setback::of(&error).status) {
            (Some(advice), _) => (advice.problem, advice.remedy),
            _ if error.code != Code::Failed => return error,
            (_, Some(401 | 403)) => (Problem::KeyRefused, self.key_remedy(key)),
            (_, Some(402)) => {
                (Problem::NoCredit, "add credit to the account, or choose another model".into())
            }
            (_, Some(301..=308 | 404 | 405)) => {
                let (name, path) = (&self.name, base.path());
                let remedy = format!(
                    "check the model's name with `dashr models {name}`, and that {path} is the API's path"
                );
                (Problem::NotFound, remedy)
            }
            _ => return error,
        };
        self.advised(error, problem, remedy)
    }

    fn advised(&self, mut error: Error, problem: Problem, remedy: String) -> Error {
        let advice = Advice::new(problem, error.message.trim_end_matches('.'), remedy);
        error.message = format!("{}; {}", advice.cause, advice.remedy);
        advice.with_provider(self.name.clone()).attach(error)
    }

    fn key_remedy(&self, refused: Option<&Key>) -> String {
        let login = format!("run `dashr login {}`", self.name);
        match refused.map(|key| &key.source) {
            Some(Source::Command) => "check the key that its `key_command` prints".into(),
            Some(Source::SignIn) => format!("{login} again"),
            Some(Source::Variable(variable)) => {
                format!("correct {variable}, or unset it and {login}")
            }
            _ => format!("set {}, or {login}", self.variables()[0]),
        }
    }
}
