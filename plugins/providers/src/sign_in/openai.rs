//! Sign in with ChatGPT, as OpenAI offers it to open-source tools. Each person's first sign-in
//! registers a client of their own.

use std::io::{ErrorKind, Write};

use dashr_sdk::credentials::{Browser, Grant, SignIn};
use dashr_sdk::llm::{Advice, Problem};
use dashr_sdk::prelude::*;
use jiff::Timestamp;

use super::{PATIENCE, Site, Visit, callback, failed, id_token, required, unguessable};
use crate::api::text;
use crate::http;

const NEW_CLIENT: &str = "dynamic_agent_client";
const PORT: u16 = 1455;
const RESOURCE: &str = "https://api.openai.com/v1";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
/// It lies apart from the credentials, which may be copied to another machine.
const HOST_ID_FILE: &str = "host-id";

pub struct ChatGpt {
    pub(super) site: Site,
    pub home: Utf8PathBuf,
}

#[async_trait]
impl SignIn for ChatGpt {
    async fn begin(&self, browser: Browser, earlier: Option<Value>) -> Result<Grant> {
        let (visit, nonce, host_id) = (Visit::new(), unguessable(), self.host_id()?);
        let (listener, port) = callback::listen(PORT).await?;
        let redirect = format!("http://127.0.0.1:{port}/auth/callback");
        let scope = format!("openid profile email offline_access resource.invoke {PLAN_SCOPE}");
        let known = earlier.as_ref().and_then(|state| state["client_id"].as_str());
        let mut fields = vec![
            ("response_type", "code"),
            ("client_id", known.unwrap_or(NEW_CLIENT)),
            ("ext_agent_host_id", &host_id),
            ("redirect_uri", &redirect),
            ("resource", RESOURCE),
            ("scope", &scope),
            ("nonce", &nonce),
        ];
        fields.extend(known.is_none().then_some(("agent_name_hint", "DASHR")));
        let page = visit.page(self.site.at("api/accounts/authorize")?, &fields);
        let answer = callback::answer(page, &visit.state, &browser, listener).await?;
        let client = known.or(answer.get("client_id").map(String::as_str));
        let client = client
            .ok_or_else(|| failed("no client id came back, which takes the whole address"))?;
        let exchange = [
            ("grant_type", "authorization_code"),
            ("code", &answer["code"]),
            ("code_verifier", &visit.verifier),
            ("redirect_uri", &redirect),
        ];
        let tokens = self.tokens(client, &exchange).await.map_err(|it| failed(&it.message))?;
        id_token::verify(&self.site, &required(&tokens, "id_token")?, client, &nonce).await?;
        if !text(&tokens["scope"]).split(' ').any(|scope| scope == PLAN_SCOPE) {
            return Err(failed("the use of a ChatGPT Plus or Pro plan was not granted"));
        }
        grant(&tokens, client, &required(&tokens, "refresh_token")?)
    }

    async fn refresh(&self, earlier: Grant) -> Result<Grant> {
        let state = earlier.state.unwrap_or_default();
        let (client, token) = (text(&state["client_id"]), text(&state["refresh_token"]));
        match self
            .tokens(client, &[("grant_type", "refresh_token"), ("refresh_token", token)])
            .await
        {
            Ok(tokens) => grant(&tokens, client, tokens["refresh_token"].as_str().unwrap_or(token)),
            Err(error) if error.code == Code::Transient => {
                Err(error.context("the sign-in to OpenAI cannot be renewed"))
            }
            Err(_) => {
                let (cause, remedy) =
                    ("the sign-in to OpenAI has ended", "run `dashr login openai` again");
                let advice = Advice::new(Problem::KeyRefused, cause, remedy)
                    .with_provider("openai".to_owned());
                Err(advice.attach(Code::Failed.error(format!("{cause}; {remedy}"))))
            }
        }
    }
}

impl ChatGpt {
    async fn tokens(&self, client: &str, fields: &[(&str, &str)]) -> Result<Value> {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .extend_pairs([("client_id", client), ("resource", RESOURCE)])
            .finish();
        let url = self.site.at("api/accounts/oauth/token")?;
        let request = self.site.http.client(&url).await?.post(url).body(form);
        http::json(request.header("content-type", "application/x-www-form-urlencoded"), PATIENCE)
            .await
    }

    fn host_id(&self) -> Result<String> {
        let path = self.home.join(HOST_ID_FILE);
        let find = || {
            std::fs::create_dir_all(&self.home)?;
            match std::fs::File::create_new(&path) {
                Ok(mut file) => writeln!(file, "{}", uuid::Uuid::new_v4().urn())?,
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
            std::fs::read_to_string(&path)
        };
        find().map(|id| id.trim().into()).map_err(|error| Error::from(error).context(&path))
    }
}

fn grant(tokens: &Value, client: &str, refresh_token: &str) -> Result<Grant> {
    let lifetime = tokens["expires_in"].as_u64().unwrap_or(3600);
    Ok(Grant::new(required(tokens, "access_token")?)
        .with_expires(lifetime.saturating_add_signed(Timestamp::now().as_second()))
        .with_state(json!({ "client_id": client, "refresh_token": refresh_token })))
}
