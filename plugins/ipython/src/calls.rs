//! The tool calls of one kernel, and how its functions are described to it.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::Latch;
use dashr_sdk::agents::Agent;
use dashr_sdk::kernels::{self, Functions, Help};
use dashr_sdk::message::Image;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Part, Spec};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::watch;

/// The most images that calls attach to one cell's result.
const MAX_IMAGES: usize = 20;
/// How many interrupted calls may say how far they came, and how long they get for that.
const LAST_WORDS: usize = 3;
const LAST_WORDS_TIME: Duration = Duration::from_millis(500);

pub struct Calls {
    agent: Agent,
    /// Where relative paths start, if the kernel's current directory is on another machine.
    base: Option<Utf8PathBuf>,
    state: Mutex<State>,
    has_ended_one: watch::Sender<()>,
}

/// A call as the kernel made it.
pub struct Request {
    pub number: u64,
    pub tool: String,
    pub arguments: Box<RawValue>,
    pub cwd: Option<Utf8PathBuf>,
    pub part: Option<Part>,
}

#[derive(Default)]
struct State {
    functions: Option<Functions>,
    help: Vec<Arc<Help>>,
    /// The model's call that is running. It is empty between cells.
    call_id: String,
    running: HashMap<u64, Cancel>,
    /// For each file that calls are at work on: the newest call, and the signal of its end.
    queues: HashMap<Utf8PathBuf, (u64, Latch)>,
    images: Vec<Image>,
    last_words: Vec<String>,
}

impl Calls {
    pub fn new(agent: Agent, base: Option<Utf8PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            agent,
            base,
            state: Mutex::default(),
            has_ended_one: watch::Sender::default(),
        })
    }

    /// Notes that a cell begins, and returns the kernel's new functions if they have changed.
    pub fn begin_cell(&self, call_id: &str, functions: Option<Functions>) -> Option<Value> {
        let mut state = self.state.lock();
        state.call_id = call_id.to_owned();
        state.last_words.clear();
        let new = functions?;
        let is_same = |old: &Functions| {
            old.specs.iter().map(Arc::as_ptr).eq(new.specs.iter().map(Arc::as_ptr))
                || old.specs == new.specs
        };
        let has_changed = !state.functions.as_ref().is_some_and(is_same);
        let specs = &state.functions.insert(new).specs;
        has_changed.then(|| specs.iter().map(|spec| describe(spec)).collect())
    }

    /// The topics of `help`, unless the kernel has these already.
    pub fn new_help(&self, help: Vec<Arc<Help>>) -> Option<Value> {
        let known = &mut self.state.lock().help;
        let is_new = !known.iter().map(Arc::as_ptr).eq(help.iter().map(Arc::as_ptr));
        *known = help;
        is_new.then(|| json!(known))
    }

    /// What the calls of an interrupted cell said as they were stopped. The cell no longer hears it.
    pub async fn last_words(&self) -> Vec<String> {
        let mut ends = self.has_ended_one.subscribe();
        let all_ended = ends.wait_for(|()| self.state.lock().running.is_empty());
        drop(tokio::time::timeout(LAST_WORDS_TIME, all_ended).await.map(drop));
        std::mem::take(&mut self.state.lock().last_words)
    }

    /// Notes that the cell has ended, and returns the images that calls have attached.
    pub fn end_cell(&self) -> Vec<Image> {
        let mut state = self.state.lock();
        state.call_id.clear();
        std::mem::take(&mut state.images)
    }

    /// Gives a call its place in the order now. It runs when the future is polled.
    pub fn start(
        self: &Arc<Self>,
        request: Request,
        cancel: Cancel,
    ) -> impl Future<Output = Result<Value>> + use<> {
        let (calls, number, ended) = (self.clone(), request.number, Latch::new());
        let admitted = self.admit(request, cancel);
        let file = admitted.as_ref().ok().and_then(|(_, _, file)| file.clone());
        let enqueue = |file| self.state.lock().queues.insert(file, (number, ended.clone()));
        let earlier = file.clone().and_then(enqueue);
        async move {
            let _ending = ended.guard();
            let (run, call, _) = admitted?;
            if let Some((_, earlier_ended)) = earlier {
                earlier_ended.wait().await;
            }
            let outcome = run.call(call).await;
            {
                let mut state = calls.state.lock();
                state.running.remove(&number);
                if let Err(error) = &outcome
                    && error.code == Code::Cancelled
                    && *error != Error::cancelled()
                    && state.last_words.len() < LAST_WORDS
                {
                    state.last_words.push(error.message.clone());
                }
            }
            calls.has_ended_one.send_replace(());
            let mut state = calls.state.lock();
            if let Some(file) =
                file.filter(|it| state.queues.get(it).is_some_and(|q| q.0 == number))
            {
                state.queues.remove(&file);
            }
            let output = outcome?;
            if state.images.len() + output.images.len() > MAX_IMAGES {
                return Err(Code::Limit.error(format!(
                    "one cell can attach {MAX_IMAGES} images; look at the others in another"
                )));
            }
            state.images.extend(output.images);
            Ok(output.value)
        }
    }

    pub fn cancel(&self, number: u64) {
        if let Some(cancel) = self.state.lock().running.get(&number) {
            cancel.cancel();
        }
    }

    /// What runs the call, the call, and the file that orders it.
    fn admit(&self, request: Request, cancel: Cancel) -> Result<Admitted> {
        let arguments: Value = serde_json::from_str(request.arguments.get())
            .map_err(|error| Code::InvalidArgs.error(format!("unreadable arguments: {error}")))?;
        let mut state = self.state.lock();
        let offered = state.functions.as_ref().and_then(|functions| {
            Some((
                functions.call.clone(),
                functions.specs.iter().find(|it| it.name == request.tool)?,
            ))
        });
        let (run, spec) =
            offered.ok_or_else(|| Code::Unavailable.error("this function no longer exists"))?;
        let cwd = self.base.clone().or(request.cwd);
        let path = spec.ordered_by.as_ref().and_then(|key| arguments[key].as_str());
        let file = path.map(|path| real_path(&cwd.clone().unwrap_or_default().join(path)));
        let call = Call::new(self.agent.clone(), request.tool, arguments)
            .with_id(&state.call_id)
            .with_cwd(cwd)
            .with_part(request.part)
            .with_cancel(cancel.clone());
        state.running.insert(request.number, cancel);
        Ok((run, call, file))
    }
}

type Admitted = (Callback<Call, dashr_sdk::tools::Output>, Call, Option<Utf8PathBuf>);

/// One name for a file, however a call spells it, and whether or not it exists yet.
fn real_path(path: &Utf8Path) -> Utf8PathBuf {
    let resolved = path.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize_utf8().ok()?.join(path.strip_prefix(ancestor).ok()?))
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

/// What the kernel needs in order to make a function.
fn describe(spec: &Spec) -> Value {
    let parameters = kernels::parameters(spec);
    let explained = parameters.iter().filter(|it| !it.description.is_empty());
    let arguments: String =
        explained.map(|it| format!("\n{}: {}", it.name, it.description)).collect();
    let parameters = parameters.iter().map(|it| {
        json!({
            "name": it.name,
            "key": it.key,
            "annotation": it.annotation,
            "default": it.default,
            "takesDict": it.annotation.split('|').any(|it| it == "dict" || it.starts_with('{')),
        })
    });
    json!({
        "name": kernels::function_name(spec),
        "tool": spec.name,
        "batchedBy": spec.batched_by,
        "doc": format!("{}\n{arguments}", spec.description).trim_end(),
        "parameters": parameters.collect::<Value>(),
        "returns": kernels::type_of(&spec.returns),
    })
}
