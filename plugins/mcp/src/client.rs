//! What a server may ask of us: where the workspace is, and answers from the person.

use std::sync::atomic::{AtomicUsize, Ordering};

use dashr_sdk::agents::Agent;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::text::{clip, headline};
use dashr_sdk::user::{self, Question, User};
use parking_lot::Mutex;
use rmcp::model::{self, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::Map;
use tokio::sync::Notify;

const AGREE: &str = "Go on";
const DECLINE: &str = "Decline";
const SKIP: &str = "Leave it out";

pub struct Client {
    ctx: Context,
    pub list_changed: Notify,
    /// A question does not say which call it belongs to, so it is put for the latest.
    pub caller: Mutex<Option<Agent>>,
    /// Goes up when the person is asked and when they have answered, so it is odd meanwhile.
    pub askings: AtomicUsize,
    asking: tokio::sync::Mutex<()>,
}

impl Client {
    pub fn new(ctx: &Context) -> Arc<Self> {
        let (list_changed, caller, askings, asking) = Default::default();
        Arc::new(Self { ctx: ctx.clone(), list_changed, caller, askings, asking })
    }

    /// What the person fills in, unless they decline or nobody is there.
    async fn fill_in(&self, request: &Value) -> Result<Option<Map<String, Value>>> {
        let (user, agent) = (self.ctx.optional::<dyn User>().await?, self.caller.lock().clone());
        let Some((user, agent)) = user.zip(agent) else { return Ok(None) };
        if !user.is_present().await? {
            return Ok(None);
        }
        let _waiting = user::waiting(&self.ctx, &agent).await;
        let message = clip(request["message"].as_str().unwrap_or_default(), 2_000);
        let ask = async |detail: String, mut options: Vec<String>| {
            let is_open_ended = options.iter().all(|it| it == SKIP);
            options.push(DECLINE.into());
            let text = format!("The MCP server `{}` asks: {message}", self.ctx.row());
            let question = Question::new(&agent.id, text).with_detail(detail).with_options(options);
            let question =
                question.with_refusals(vec![DECLINE.into()]).with_open_ended(is_open_ended);
            Ok::<_, Error>(
                Some(user.ask(question, Cancel::new()).await?).filter(|it| it != DECLINE),
            )
        };
        let (schema, mut form) = (&request["requestedSchema"], Map::new());
        let fields = schema["properties"].as_object().cloned().unwrap_or_default();
        if fields.is_empty() {
            let page = request["url"].as_str().map(|url| format!("First open {url}"));
            return Ok(ask(page.unwrap_or_default(), vec![AGREE.into()]).await?.map(|_| form));
        }
        for (name, field) in fields {
            let is_required =
                schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            let mut options = choices(&field);
            options.extend((!is_required).then(|| SKIP.to_owned()));
            let value = loop {
                match ask(label(&name, &field), options.clone()).await? {
                    None => return Ok(None),
                    Some(answer) if answer == SKIP => break None,
                    Some(answer) => match value_of(answer.trim(), &field) {
                        None => continue,
                        value => break value,
                    },
                }
            };
            form.extend(value.map(|value| (name, value)));
        }
        Ok(Some(form))
    }
}

fn label(name: &str, field: &Value) -> String {
    let about = field["description"].as_str().map(|it| format!(": {it}")).unwrap_or_default();
    let form = match field["type"].as_str() {
        Some("integer" | "number") => " (a number)".to_owned(),
        Some("array") => format!(" (any of {}, with commas)", choices(&field["items"]).join(", ")),
        _ => String::new(),
    };
    headline(&format!("{}{about}{form}", field["title"].as_str().unwrap_or(name)), 1_000)
}

fn choices(field: &Value) -> Vec<String> {
    if field["type"] == "boolean" {
        return vec!["Yes".into(), "No".into()];
    }
    let listed =
        ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| field[key].as_array()).flatten();
    listed.filter_map(|it| Some(it.get("const").unwrap_or(it).as_str()?.to_owned())).collect()
}

fn value_of(answer: &str, field: &Value) -> Option<Value> {
    match field["type"].as_str() {
        Some("boolean") => Some((answer == "Yes").into()),
        Some("integer") => answer.parse::<i64>().ok().map(Value::from),
        Some("number") => answer.parse::<serde_json::Number>().ok().map(Value::from),
        Some("array") => Some(answer.split(',').map(str::trim).collect()),
        _ => Some(answer.into()),
    }
}

#[allow(
    deprecated,
    reason = "the newest protocol deprecates roots, and servers still ask for them"
)]
impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.protocol_version = model::ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = model::Implementation::new("dashr", env!("CARGO_PKG_VERSION"));
        let offered = json!({ "roots": {}, "elicitation": { "form": {}, "url": {} } });
        info.capabilities = serde_json::from_value(offered).unwrap_or_default();
        info
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<model::ListRootsResult, ErrorData> {
        let root = async {
            let paths = self.ctx.optional::<dyn Host>().await.ok()??.paths().await.ok()?;
            Some(model::Root::new(reqwest::Url::from_file_path(paths.workspace).ok()?))
        };
        Ok(model::ListRootsResult::new(root.await.into_iter().collect()))
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (request, _turn) = (json!(request), self.asking.lock().await);
        self.askings.fetch_add(1, Ordering::SeqCst);
        let form = context.ct.run_until_cancelled(self.fill_in(&request)).await;
        self.askings.fetch_add(1, Ordering::SeqCst);
        Ok(match form {
            Some(Ok(Some(_))) if request["url"].is_string() => {
                ElicitResult::new(ElicitationAction::Accept)
            }
            Some(Ok(Some(form))) => {
                ElicitResult::new(ElicitationAction::Accept).with_content(form.into())
            }
            Some(Ok(None)) => ElicitResult::new(ElicitationAction::Decline),
            _ => ElicitResult::new(ElicitationAction::Cancel),
        })
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.notify_one();
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.notify_one();
    }
}
