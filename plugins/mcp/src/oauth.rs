//! Signing in to a server. The library finds its authority, registers a client and holds the PKCE
//! exchange; the `credentials` service keeps the result.

use std::time::SystemTime;

use dashr_sdk::credentials::{Account, Browser, Grant, SignIn};
use dashr_sdk::http::is_loopback;
use dashr_sdk::prelude::*;
use dashr_sign_in::failed;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialStore,
    InMemoryCredentialStore,
};

struct OAuth(Url);

/// The account of the server at an address. It goes by that and not by the server's name, which a
/// project could give to another address.
pub fn account(url: &Url) -> Account {
    let name =
        format!("mcp:{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    let sign_in: Arc<dyn SignIn> = Arc::new(OAuth(url.clone()));
    Account::new(name).with_sign_in(Handle::new(sign_in))
}

impl OAuth {
    async fn manager(&self) -> Result<(AuthorizationManager, InMemoryCredentialStore)> {
        // This also sets up TLS for the library's own client.
        let client = dashr_sdk::http::client(&self.0, |builder| builder).await?;
        let mut manager = AuthorizationManager::new(self.0.clone()).await.map_err(explain)?;
        if is_loopback(&self.0) {
            manager.with_client(client).map_err(explain)?;
        }
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        Ok((manager, store))
    }
}

#[async_trait]
impl SignIn for OAuth {
    async fn begin(&self, browser: Browser, _: Option<Value>) -> Result<Grant> {
        let (mut manager, store) = self.manager().await?;
        let found = manager.resolve_metadata().await.map_err(explain)?;
        manager.set_metadata(found.metadata);
        let (listener, port) = dashr_sign_in::listen(0).await?;
        let request = AuthorizationRequest::new(format!("http://127.0.0.1:{port}/callback"));
        let session = AuthorizationSession::new(manager, request.with_client_name("DASHR")).await;
        let session = session.map_err(|(_, error)| explain(error))?;
        // The person's opener would take any other scheme to any other program.
        let page = Url::parse(session.get_authorization_url()).ok();
        let page =
            page.filter(|it| it.scheme() == "https" || it.scheme() == "http" && is_loopback(it));
        let page = page.ok_or_else(|| failed("the server's sign-in page is not on https"))?;
        let state =
            page.query_pairs().find(|(name, _)| name == "state").unwrap_or_default().1.into_owned();
        let answer = dashr_sign_in::answer(page.into(), &state, &browser, listener).await?;
        let issuer = answer.get("iss").map(String::as_str);
        session
            .handle_callback_with_issuer(&answer["code"], &state, issuer)
            .await
            .map_err(explain)?;
        grant(&store).await
    }

    async fn refresh(&self, old: Grant) -> Result<Grant> {
        let (mut manager, store) = self.manager().await?;
        let stored = serde_json::from_value(old.state.unwrap_or_default()["stored"].take())?;
        let refreshing = async {
            store.save(stored).await?;
            manager.initialize_from_store().await?;
            manager.refresh_token().await
        };
        refreshing.await.map_err(explain)?;
        grant(&store).await
    }
}

async fn grant(store: &InMemoryCredentialStore) -> Result<Grant> {
    let stored = json!(store.load().await.map_err(explain)?);
    let tokens = &stored["token_response"];
    let key = tokens["access_token"].as_str().ok_or_else(|| failed("no token came back"))?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let lifetime = tokens["expires_in"].as_u64().filter(|_| tokens["refresh_token"].is_string());
    // The token stands at the top too, where it is known to be a secret.
    let state = json!({ "refresh_token": tokens["refresh_token"], "stored": stored });
    Ok(Grant::new(key).with_expires(lifetime.map(|it| now + it)).with_state(state))
}

fn explain(error: AuthError) -> Error {
    failed(&format!("the server says: {error}"))
}
