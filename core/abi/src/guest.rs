//! The library's side. A panic in an `extern "C"` function would abort the host, so each catches.

use std::io::Write;
use std::panic::catch_unwind;
use std::sync::{Arc, OnceLock};

use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::std_types::RString;
use dashr_registry::Plugin;
use dashr_wire::{Callback, Peer};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::MakeWriter;

use crate::layout::{Functions, FunctionsRef, Outlet};
use crate::{Contents, Hello, PROTOCOL};

/// Lines that the host has yet to take. Any more are dropped.
const LOG_BACKLOG: usize = 1024;

static PLUGINS: OnceLock<fn() -> Vec<Plugin>> = OnceLock::new();
static OPENED: OnceLock<(Arc<Peer>, Runtime)> = OnceLock::new();

/// The functions of a library that holds these plugins.
pub fn library(plugins: fn() -> Vec<Plugin>) -> FunctionsRef {
    PLUGINS.get_or_init(|| plugins);
    // The host is told of a panic through the failed call, so the default message is only noise.
    std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    Functions { manifest, open, receive }.leak_into_prefix()
}

fn plugins() -> Vec<Plugin> {
    PLUGINS.get().map(|plugins| plugins()).unwrap_or_default()
}

extern "C" fn manifest() -> RString {
    let json = catch_unwind(|| {
        let plugins = plugins().into_iter().map(|plugin| plugin.manifest).collect();
        serde_json::to_string(&Contents { protocol: PROTOCOL, plugins }).unwrap_or_default()
    });
    json.unwrap_or_default().into()
}

extern "C" fn open(outlet: Outlet) -> RString {
    match catch_unwind(|| start(outlet)) {
        Ok(Ok(())) => RString::new(),
        Ok(Err(error)) => error.to_string().into(),
        Err(_) => "it panicked".into(),
    }
}

extern "C" fn receive(frame: RString) {
    drop(catch_unwind(|| OPENED.get().map(|(peer, _)| peer.receive(&frame))));
}

fn start(outlet: Outlet) -> std::io::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let peer = Peer::new(move |frame| (outlet.send)(outlet.token, frame.into()));
    let greet = Callback::new(|hello: Hello| async {
        forward_logs(hello);
        Ok(plugins())
    });
    peer.offer(greet, runtime.handle().clone());
    OPENED.get_or_init(|| (peer, runtime));
    Ok(())
}

/// A library has its own copy of `tracing`'s statics, so the host's subscriber never hears it.
fn forward_logs(Hello { level, log }: Hello) {
    let (sender, mut lines) = mpsc::channel(LOG_BACKLOG);
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level.parse().unwrap_or(LevelFilter::OFF))
        .without_time()
        .with_level(false)
        .with_writer(LogLine { level: tracing::Level::INFO, sender });
    if subscriber.try_init().is_ok() {
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                drop(log.call(line).await);
            }
        });
    }
}

#[derive(Clone)]
struct LogLine {
    level: tracing::Level,
    sender: mpsc::Sender<(String, String)>,
}

impl MakeWriter<'_> for LogLine {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        self.clone()
    }

    fn make_writer_for(&self, event: &tracing::Metadata<'_>) -> Self {
        Self { level: *event.level(), ..self.clone() }
    }
}

impl Write for LogLine {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(line).trim_end().to_owned();
        drop(self.sender.try_send((self.level.to_string(), text)));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
