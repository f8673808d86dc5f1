//! A TCP relay before a server of ours, which can fail as a network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct Wire {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    connections: Mutex<Vec<TcpStream>>,
    is_down: AtomicBool,
    /// Connections from an earlier era stay open, and carry nothing.
    era: AtomicUsize,
    cuts: AtomicUsize,
    /// A connection is cut once it has carried this much one way. Zero is no limit.
    byte_limit: AtomicUsize,
}

impl Wire {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let wire = Self { url, state: Arc::default() };
        let accepting = wire.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                if !accepting.state.is_down.load(SeqCst) {
                    let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
                    accepting.pass(near.try_clone().unwrap(), far.try_clone().unwrap());
                    accepting.pass(far, near);
                }
            }
        });
        wire
    }

    /// Closes every connection. While it `stays_down`, so is each new one.
    pub fn cut(&self, stays_down: bool) {
        self.state.is_down.store(stays_down, SeqCst);
        for connection in self.state.connections.lock().unwrap().drain(..) {
            drop(connection.shutdown(Shutdown::Both));
        }
    }

    /// Makes the present connections lose all that is sent, with no sign of it.
    pub fn go_silent(&self) {
        self.state.era.fetch_add(1, SeqCst);
    }

    pub fn cut_after(&self, bytes: usize) {
        self.state.byte_limit.store(bytes, SeqCst);
    }

    /// How often the limit on bytes has cut a connection.
    pub fn cuts(&self) -> usize {
        self.state.cuts.load(SeqCst)
    }

    fn pass(&self, mut from: TcpStream, mut to: TcpStream) {
        let (state, era) = (self.state.clone(), self.state.era.load(SeqCst));
        to.set_nodelay(true).unwrap();
        state.connections.lock().unwrap().push(from.try_clone().unwrap());
        std::thread::spawn(move || {
            let (mut chunk, mut total) = ([0; 16_384], 0);
            while let Ok(count @ 1..) = from.read(&mut chunk) {
                total += count;
                if (1..total).contains(&state.byte_limit.load(SeqCst)) {
                    state.cuts.fetch_add(1, SeqCst);
                    break;
                }
                if state.era.load(SeqCst) == era && to.write_all(&chunk[..count]).is_err() {
                    break;
                }
            }
            if state.era.load(SeqCst) == era {
                drop((from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both)));
            }
        });
    }
}
