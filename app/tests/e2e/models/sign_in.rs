//! `dashr login --browser`, against stand-ins for the sites. The test is the browser.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};

use dashr_testbed::{Bed, Reply, Run, Running, Value, error, json, raw};

use super::{KEY, ask, endpoints, events};
use crate::{bed, has, lacks};

type Fields = HashMap<String, String>;

/// Prints a key set, and a token with the claims that it is given.
const SIGN: &str = "
const crypto = require('crypto'), encode = text => Buffer.from(text).toString('base64url');
const {publicKey, privateKey} = crypto.generateKeyPairSync('rsa', {modulusLength: 2048});
const signed = encode('{\"alg\":\"RS256\"}') + '.' + encode(process.argv[1]);
const token = signed + '.' + encode(crypto.sign('sha256', Buffer.from(signed), privateKey));
console.log(JSON.stringify({keys: [publicKey.export({format: 'jwk'})], token}));";
const CHALLENGE: &str =
    "console.log(require('crypto').hash('sha256', process.argv[1], 'base64url'))";
const SCOPE: &str = "openid chatgpt.tokens.use.direct";

/// A login that waits for the person.
struct Login {
    running: Running,
    keyboard: std::io::PipeWriter,
    page: Fields,
}

impl Login {
    fn start(bed: &Bed, provider: &str, way: &str) -> Self {
        let (input, keyboard) = std::io::pipe().unwrap();
        let mut command = bed.command(&["login", provider, way]);
        command.env("BROWSER", "true").env_remove("SSH_CONNECTION").stdin(Stdio::from(input));
        let mut running = bed.spawn(&mut command);
        running.until("the page", |it| it.stderr().contains("paste that here"));
        let said = running.stderr();
        let page = said.split_whitespace().find(|word| word.starts_with(&bed.model.url())).unwrap();
        Self { page: fields(page.split_once('?').unwrap().1), running, keyboard }
    }

    /// Goes where the page would send the browser, and returns the answer.
    fn go_back(&self, field: &str, query: &str) -> String {
        let (port, path) = self.page[field].rsplit(':').next().unwrap().split_once('/').unwrap();
        let mut connection = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
        write!(connection, "GET /{path}?{query} HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        let mut answer = String::new();
        connection.read_to_string(&mut answer).unwrap();
        answer
    }

    fn paste(mut self, line: &str) -> Run {
        writeln!(self.keyboard, "\n {line} ").unwrap();
        self.running.wait()
    }
}

fn fields(query: &str) -> Fields {
    let decode = |text: &str| text.replace("%3A", ":").replace("%2F", "/").replace('+', " ");
    query
        .split('&')
        .filter_map(|it| it.split_once('='))
        .map(|(name, value)| (name.into(), decode(value)))
        .collect()
}

fn node(bed: &Bed, program: &str, argument: &str) -> String {
    bed.spawn(bed.program("node").args(["-e", program, argument])).wait().exits(0).stdout
}

fn site(provider: &str) -> Bed {
    let bed = bed();
    endpoints(&bed, json!({provider: {"sign_in_url": bed.model.url()}}));
    bed
}

fn last_sent(bed: &Bed, route: &str) -> String {
    bed.model.asides().iter().rfind(|it| it.route().ends_with(route)).unwrap().raw.clone()
}

/// Has OpenAI's stand-in issue numbered tokens, with an ID token for this login.
fn issue(bed: &Bed, login: &Login, changes: Value) {
    let url = bed.model.url();
    let mut claims = json!({"iss": url, "aud": ["app_1"], "exp": 1_u64 << 40, "nonce": login.page["nonce"], "scope": SCOPE});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let signed: Value = node(bed, SIGN, &claims.to_string()).parse().unwrap();
    bed.model
        .serve("GET /.well-known/openid-configuration", json!({"jwks_uri": format!("{url}/keys")}));
    bed.model.serve("GET /keys", json!({"keys": signed["keys"]}));
    let (issued, token) = (AtomicU32::new(0), signed["token"].as_str().unwrap().to_owned());
    let token = if claims["forged"] == true { token.replacen('.', "A.", 1) } else { token };
    bed.model.route("POST /api/accounts/oauth/token", move |_| {
        let number = issued.fetch_add(1, Ordering::SeqCst);
        let lasts = claims["lasts"].as_u64().filter(|_| number == 0).unwrap_or(3600);
        let tokens = json!({"access_token": format!("{KEY}-{number}"), "refresh_token": format!("refresh-{number}"),
            "id_token": token, "scope": claims["scope"], "expires_in": lasts});
        raw([tokens.to_string()])
    });
}

fn pasted_address(login: &Login) -> String {
    format!(
        "{}?code=c0de&client_id=app_1&state={}",
        login.page["redirect_uri"], login.page["state"]
    )
}

fn answer() -> Reply {
    let item = json!({"type": "message", "content": [{"text": "Yes."}]});
    events(&[
        json!({"type": "response.completed", "response": {"output": [item], "usage": {"input_tokens": 9}}}),
    ])
}

#[test]
fn openrouter_gives_a_key_through_the_browser_or_for_a_pasted_code() {
    let bed = site("openrouter");
    bed.model.serve("POST /api/v1/auth/keys", json!({"key": KEY}));
    let login = Login::start(&bed, "openrouter", "--browser");
    has(&login.go_back("callback_url", "code=other&state=guessed"), &["404"]);
    has(
        &login.go_back("callback_url", &format!("code=c0de&state={}", login.page["state"])),
        &["200 OK"],
    );
    lacks(&login.running.wait().exits(0).stderr, &[KEY]);
    let sent: Value = last_sent(&bed, "/auth/keys").parse().unwrap();
    assert_eq!(sent["code"], "c0de");
    assert_eq!(
        node(&bed, CHALLENGE, sent["code_verifier"].as_str().unwrap()).trim(),
        login.page["code_challenge"]
    );
    has(&bed.read(bed.home.join("credentials.yml")), &["version: 1", KEY]);

    let login = Login::start(&bed, "openrouter", "--remote");
    assert_eq!(login.page.get("callback_url"), None);
    login.paste("p4sted").exits(0);
    has(&last_sent(&bed, "/auth/keys"), &["\"p4sted\""]);
}

#[test]
fn a_chatgpt_plan_is_signed_in_to_refreshed_and_used_within_its_limits() {
    let bed = site("openai");
    let login = Login::start(&bed, "openai", "--browser");
    assert_eq!(
        [&login.page["client_id"], &login.page["agent_name_hint"]],
        ["dynamic_agent_client", "DASHR"]
    );
    issue(&bed, &login, json!({"lasts": 1}));
    login.go_back("redirect_uri", pasted_address(&login).split_once('?').unwrap().1);
    login.running.wait().exits(0);
    assert_eq!(fields(&last_sent(&bed, "/token"))["client_id"], "app_1");

    let run =
        ask(&bed, "openai/gpt-6.2-sol", [error(401, "Revoked"), answer()], &["--json"]).exits(0);
    let bearers: Vec<_> =
        run.requests.iter().map(|it| it.headers["authorization"].clone()).collect();
    assert_eq!(bearers, [1, 2].map(|number| format!("Bearer {KEY}-{number}")));
    assert_eq!(fields(&last_sent(&bed, "/token"))["refresh_token"], "refresh-1");
    let body = run.requests[1].body();
    assert_eq!(
        json!([body["tools"], body["max_output_tokens"], body["input"][0]["type"]]),
        json!([null, null, "additional_tools"])
    );
    assert_eq!(run.events().last().unwrap()["usage"].get("cost"), None);

    bed.model.route("POST /api/accounts/oauth/token", |_| error(400, "invalid_grant"));
    has(
        &ask(&bed, "openai/gpt-6.2-sol", [error(401, "Revoked")], &[]).exits(1).stderr,
        &["dashr login openai"],
    );

    let again = Login::start(&bed, "openai", "--remote");
    assert_eq!(
        [&again.page["client_id"], &again.page["ext_agent_host_id"]],
        ["app_1", &login.page["ext_agent_host_id"]]
    );
    issue(&bed, &again, json!({}));
    let address = pasted_address(&again);
    again.paste(&address).exits(0);
    bed.dashr(&["logout", "openai"]).exits(0);
    lacks(&bed.read(bed.home.join("credentials.yml")), &[KEY, "refresh-"]);
}

#[test]
fn a_sign_in_that_cannot_be_trusted_stores_nothing() {
    let bed = site("openai");
    for (changes, cause) in [
        (json!({"forged": true}), "not signed by the site"),
        (json!({"iss": "another"}), "issuer"),
        (json!({"aud": "app_2"}), "audience"),
        (json!({"exp": 1}), "expiry"),
        (json!({"nonce": "old"}), "nonce"),
        (json!({"scope": "openid"}), "plan was not granted"),
    ] {
        let login = Login::start(&bed, "openai", "--remote");
        issue(&bed, &login, changes);
        let address = pasted_address(&login);
        has(&login.paste(&address).exits(1).stderr, &[cause]);
    }
    let stale = Login::start(&bed, "openai", "--remote").paste("/auth/callback?code=c&state=old");
    has(&stale.exits(1).stderr, &["another sign-in"]);
    assert!(!bed.home.join("credentials.yml").exists());
}
