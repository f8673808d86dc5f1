//! `dashr web`: opening a long session, and what watchers cost a step.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Bed, DONE, Running, cell, say, script};

use crate::bench::agents::long_session;
use crate::bench::{Figure, Setup, gaps, median};

const WATCHERS: usize = 100;

struct Server {
    _process: Running,
    port: u16,
    token: String,
}

pub fn open(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, events) = (setup.bed(), setup.size(10_000));
    let (session, server) = (long_session(&bed, events)?, Server::start(&bed)?);
    let mut times = Vec::new();
    for _ in 0..5 {
        let began = Instant::now();
        let mut lines =
            server.stream(&format!("{session}/notebook"))?.lines().map_while(Result::ok);
        let parts = lines.find(|line| line.starts_with("data:")).context("no parts came")?;
        times.push(began.elapsed());
        ensure!(parts.contains(DONE), "the last answer is missing");
    }
    let name = format!("web: the end of {events} events as HTML");
    Ok(vec![Figure::time(name, median(times)).at_most(500.0)])
}

pub fn watchers(setup: &Setup) -> Result<Vec<Figure>> {
    let (alone, watched) = (step(setup, 0)?, step(setup, WATCHERS)?);
    let name = format!("web: a step with {WATCHERS} watchers, half of them stalled");
    Ok(vec![
        Figure::time("web: a step with no watcher", alone),
        Figure::time(&name, watched),
        Figure::new(format!("{name}, against none"), watched.div_duration_f64(alone), "×"),
    ])
}

fn step(setup: &Setup, watchers: usize) -> Result<Duration> {
    let (bed, count) = (setup.bed(), setup.size(200));
    let session = bed.detach([say(DONE)], &[]);
    bed.dashr(&["wait", &session]).exits(0);
    let (server, mut stalled, mut readers) = (Server::start(&bed)?, Vec::new(), Vec::new());
    for number in 0..watchers {
        let stream = server.stream(&format!("{session}/events"))?;
        if number % 2 == 0 {
            stalled.push(stream);
            continue;
        }
        let lines = stream.lines().map_while(Result::ok);
        readers.push(std::thread::spawn(move || {
            lines.take_while(|it| !it.contains("Finis.")).count()
        }));
    }
    bed.model.forget();
    bed.model.play(script(vec![cell("1 + 1"); count].into_iter().chain([say("Finis.")])));
    bed.dashr(&["send", &session, "Count."]).exits(0);
    bed.dashr(&["wait", &session]).exits(0);
    for reader in readers {
        ensure!(reader.join().is_ok_and(|lines| lines > count), "a watcher missed the steps");
    }
    let requests = bed.model.requests();
    Ok(median(gaps(&Vec::from_iter(requests.iter().map(AsRef::as_ref)))))
}

impl Server {
    fn start(bed: &Bed) -> Result<Self> {
        let mut process = bed.spawn(&mut bed.command(&["web", "--no-open", "--host", "127.0.0.1"]));
        process.until("its address", |it| it.stdout().ends_with('\n'));
        let url = process.stdout();
        let end = url.trim().rsplit(':').next().unwrap_or_default();
        let (port, token) = end.split_once("/?token=").context("it printed no address")?;
        Ok(Self { _process: process, port: port.parse()?, token: token.into() })
    }

    /// A session's route, once it has begun to answer.
    fn stream(&self, route: &str) -> Result<BufReader<TcpStream>> {
        let Self { port, token, .. } = self;
        let mut connection = TcpStream::connect(("127.0.0.1", *port))?;
        // The old protocol has no chunks, whose marks could fall inside a line.
        let head = format!("Host: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n\r\n");
        connection.write_all(format!("GET /api/sessions/{route} HTTP/1.0\r\n{head}").as_bytes())?;
        let (mut reader, mut status) = (BufReader::new(connection), String::new());
        reader.read_line(&mut status)?;
        ensure!(status.contains(" 200 "), "{route} gave {status}");
        Ok(reader)
    }
}
