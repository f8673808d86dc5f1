//! The scripted model's HTTP server.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use crate::{Reply, Request, Scenario, error, raw, script};

/// A model on a loopback port of its own.
pub struct Model {
    address: SocketAddr,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    scenario: Mutex<Scenario>,
    pub requests: Mutex<Vec<Arc<Request>>>,
    /// What answers the requests that are for no reply, by method and path.
    routes: Mutex<HashMap<String, Scenario>>,
    asides: Mutex<Vec<Arc<Request>>>,
    pub faults: Mutex<Vec<String>>,
    is_strict: AtomicBool,
    is_closed: AtomicBool,
}

impl Model {
    /// Starts serving. It expects no request until it is given a scenario.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared {
            scenario: Mutex::new(script([])),
            requests: Mutex::default(),
            routes: Mutex::default(),
            asides: Mutex::default(),
            faults: Mutex::default(),
            is_strict: AtomicBool::new(true),
            is_closed: AtomicBool::new(false),
        });
        let model = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.is_closed.load(Ordering::SeqCst))
            {
                let shared = shared.clone();
                // A client may hang up at any time.
                thread::spawn(move || drop(shared.serve(&stream)));
            }
        });
        model
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Decides the replies from now on.
    pub fn play(&self, scenario: Scenario) {
        *self.shared.scenario.lock() = scenario;
    }

    /// Answers a route such as `GET /props`, apart from the scenario. Any other GET is a 404.
    pub fn route(&self, route: &str, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.shared.routes.lock().insert(route.to_owned(), Arc::new(answer));
    }

    /// Answers a route with this JSON every time.
    pub fn serve(&self, route: &str, body: serde_json::Value) {
        self.route(route, move |_| raw([body.to_string()]));
    }

    /// Every request so far that the scenario was not asked about.
    pub fn asides(&self) -> Vec<Arc<Request>> {
        self.shared.asides.lock().clone()
    }

    /// Stops checking requests and keeping their bodies' JSON, so that it answers at once.
    pub fn be_instant(&self) {
        self.shared.is_strict.store(false, Ordering::SeqCst);
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.shared.requests.lock().clone()
    }

    /// Forgets the requests so far, to keep a long benchmark's memory flat.
    pub fn forget(&self) {
        self.shared.requests.lock().clear();
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::SeqCst);
        drop(TcpStream::connect(self.address));
    }
}

impl Shared {
    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::with_capacity(1 << 16, stream);
        loop {
            let request = Arc::new(read_request(&mut reader)?);
            let route = self.routes.lock().get(&request.route()).cloned();
            let not_found = || Arc::new(|_: &Request| error(404, "No such route")) as Scenario;
            let (kept, scenario) = match route.or((request.method == "GET").then(not_found)) {
                Some(answer) => (&self.asides, answer),
                None => (&self.requests, self.scenario.lock().clone()),
            };
            kept.lock().push(request.clone());
            let reply = self.decide(&request, &scenario);
            write_reply(stream, &request, &reply)?;
            if reply.hangs {
                return io::copy(&mut reader, &mut io::sink()).map(drop);
            }
        }
    }

    fn decide(&self, request: &Request, scenario: &Scenario) -> Reply {
        let decided = catch_unwind(AssertUnwindSafe(|| {
            if self.is_strict.load(Ordering::SeqCst) && request.path.ends_with("/chat/completions")
            {
                assert_eq!(request.fault(), None, "a provider would refuse this request");
            }
            scenario(request).decide(request)
        }));
        decided.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().cloned();
            self.faults.lock().push(text.unwrap_or_else(|| "the scenario panicked".into()));
            error(400, "the scenario failed")
        })
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut fields = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut fields);
    parsed.parse(&head).map_err(io::Error::other)?;
    let field =
        |it: &httparse::Header| (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into());
    let headers: HashMap<String, String> = parsed.headers.iter().map(field).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let mut raw = String::with_capacity(length);
    if reader.take(length as u64).read_to_string(&mut raw)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let path = parsed.path.unwrap_or_default().to_owned();
    Ok(Request {
        method: parsed.method.unwrap_or_default().to_owned(),
        path,
        headers,
        raw,
        arrived: Instant::now(),
        answered: Default::default(),
        body: Default::default(),
    })
}

fn write_reply(mut stream: &TcpStream, request: &Request, reply: &Reply) -> io::Result<()> {
    let status = reply.status.unwrap_or(200);
    let kind = if status == 200 { "text/event-stream" } else { "application/json" };
    let extra: String =
        reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!(
        "HTTP/1.1 {status} Scripted\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n{extra}\r\n"
    );
    let mut unsent = head.into_bytes();
    for (number, piece) in
        reply.pieces(request).iter().filter(|piece| !piece.is_empty()).enumerate()
    {
        if number > 0 {
            stream.write_all(&std::mem::take(&mut unsent))?;
            thread::sleep(reply.pause);
        }
        unsent.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
    }
    if !reply.hangs {
        unsent.extend(b"0\r\n\r\n");
    }
    request.answered.get_or_init(Instant::now);
    stream.write_all(&unsent)
}
