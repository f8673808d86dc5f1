//! OpenRouter's sign-in, which has no client id, and gives an ordinary key.

use dashr_sdk::credentials::{Browser, Grant, SignIn};
use dashr_sdk::prelude::*;

use super::{PATIENCE, Site, Visit, callback, failed, required};

pub struct OpenRouter(pub(super) Site);

#[async_trait]
impl SignIn for OpenRouter {
    async fn begin(&self, browser: Browser, _: Option<Value>) -> Result<Grant> {
        let (site, visit) = (&self.0, Visit::new());
        let (listener, port) = callback::listen(0).await?;
        let callback_url = format!("http://localhost:{port}/callback");
        let mut fields = vec![("key_label", "DASHR")];
        // Without it, the page shows a code to paste.
        fields.extend((!browser.is_elsewhere).then_some(("callback_url", &*callback_url)));
        let page = visit.page(site.at("auth")?, &fields);
        let answer = callback::answer(page, &visit.state, &browser, listener).await?;
        let exchange = json!({
            "code": answer["code"],
            "code_verifier": visit.verifier,
            "code_challenge_method": "S256",
        });
        let (url, headers) = (site.at("api/v1/auth/keys")?, Default::default());
        let issued = site.http.json(url, &headers, Some(exchange), PATIENCE).await;
        Ok(Grant::new(required(&issued.map_err(|error| failed(&error.message))?, "key")?))
    }

    async fn refresh(&self, grant: Grant) -> Result<Grant> {
        Ok(grant)
    }
}
