//! `web_fetch` and `web_search`, against a site that each test serves on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use dashr_testbed::{Reply, call, json};
use parking_lot::Mutex;

use super::{STANDARD, flat, value};
use crate::{bed, has, lacks};

const ALLOW: [&str; 2] = ["--set", "web.allow_private=true"];

const PAGE: &str = "<html><head><title>Tides</title><style>h1 { color: red }</style></head><body>\
    <script>track()</script><h1>High water</h1><p>At<a href='../noon?x=(1)'> noon </a>today.\
    <img alt=chart src='data:image/png;base64,AAAA'></p><ul><li>Spring<li>Neap</ul>\
    <pre><code>a &lt; b</code></pre>";

struct Site {
    url: String,
    /// Each request, whole.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let site = Self { url, requests: Arc::default() };
        let requests = site.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let requests = requests.clone();
                std::thread::spawn(move || drop(serve(&stream, &requests)));
            }
        });
        site
    }

    fn fetch(&self, path: &str) -> Reply {
        call("web_fetch", json!({ "url": format!("{}{path}", self.url) }))
    }
}

fn serve(mut stream: &TcpStream, requests: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut request)? > 2 {}
    let length = request.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;
    requests.lock().push(request.clone());
    let mut send = |status: u16, header: &str, body: &[u8]| {
        write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n{header}\r\n\r\n")?;
        stream.write_all(body)
    };
    let (html, text) = ("content-type: text/html", "content-type: text/plain");
    let hit =
        json!({ "title": "Tides", "url": "https://example.com/t", "content": "Twice\na day" });
    match request.split([' ', '?']).nth(1).unwrap_or_default() {
        "/sea/tides" => send(200, html, PAGE.as_bytes()),
        "/old" => send(301, "location: sea/tides", b""),
        "/loop" => send(302, "location: /loop", b""),
        "/away" => send(302, "location: mailto:nobody", b""),
        "/gbk" => send(200, html, b"<meta charset=\"gbk\"><p>\xb3\xb1\xcf\xab"),
        "/latin" => send(200, "content-type: text/plain; charset=ISO-8859-1", b"<b>mar\xe9e"),
        "/picture" => send(200, "content-type: image/png", b"\x89PNG"),
        "/nested" => send(200, html, "<div>".repeat(200_000).as_bytes()),
        "/quoted" => send(200, html, format!("{}deep", "<blockquote>".repeat(480)).as_bytes()),
        "/endless" => send(200, text, b"").and_then(|()| {
            loop {
                stream.write_all(&[b'x'; 4096])?;
            }
        }),
        "/silent" => send(200, text, b"a start").and_then(|()| reader.read(&mut [0]).map(drop)),
        "/search" => send(200, text, json!({ "results": [hit, {}] }).to_string().as_bytes()),
        "/res/v1/web/search" => {
            let hit = json!({ "title": "Tides", "url": hit["url"], "description": hit["content"] });
            send(200, text, json!({ "web": { "results": [hit] } }).to_string().as_bytes())
        }
        _ => send(404, text, b"Nothing here."),
    }
}

#[test]
fn a_page_becomes_markdown_with_whole_links() {
    let site = Site::start();
    let paths = ["/old", "/gbk", "/latin", "/missing", "/quoted"];
    let results = flat(&bed(), paths.map(|path| site.fetch(path)), &ALLOW).results();
    let link = format!("At [noon]({}/noon?x=%281%29) today.chart", site.url);
    has(
        &results[0],
        &["/sea/tides (status 200)", "# High water", &link, "Neap", "```\na < b\n```"],
    );
    lacks(&results[0], &["track()", "color", "base64"]);
    has(&results[1], &["潮汐"]);
    has(&results[2], &["<b>marée"]);
    has(&results[3], &["(status 404)\n\nNothing here."]);
    has(&results[4], &["> deep"]);
}

#[test]
fn size_redirects_and_nesting_are_limited() {
    let site = Site::start();
    let paths = ["/endless", "/loop", "/away", "/picture", "/nested"];
    let results = flat(&bed(), paths.map(|path| site.fetch(path)), &ALLOW).results();
    has(&results[0], &["(status 200, cut short)"]);
    has(&results[1], &["redirects more than 5 times"]);
    has(&results[2], &["DENIED", "is no web address"]);
    has(&results[3], &["NOT_TEXT", "image/png"]);
    has(&results[4], &["<div><div>"]);
    assert_eq!(site.requests.lock().iter().filter(|it| it.starts_with("GET /loop")).count(), 6);
}

#[test]
fn a_body_that_stalls_times_out() {
    let flags = [ALLOW, ["--set", "web.timeout=1"]].concat();
    let results = flat(&bed(), [Site::start().fetch("/silent")], &flags).results();
    has(&results[0], &["timed out after 1 s"]);
}

#[test]
fn loopback_needs_leave_and_no_network_means_none() {
    let site = Site::start();
    let spellings = ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"];
    let fetches = spellings
        .map(|host| call("web_fetch", json!({ "url": site.url.replace("127.0.0.1", host) })));
    for result in flat(&bed(), fetches, &[]).results() {
        has(&result, &["DENIED", "web.allow_private"]);
    }
    let flags = [&ALLOW[..], &["--no-network"]].concat();
    has(&flat(&bed(), [site.fetch("/old")], &flags).results()[0], &["DENIED", "network off"]);
    assert!(site.requests.lock().is_empty());
}

#[test]
fn each_engine_is_asked_in_its_own_way() {
    let cases: [(&str, &[&str]); 3] = [
        ("searxng", &["GET /search?q=tide+%26+moon&format=json "]),
        ("brave", &["GET /res/v1/web/search?q=tide+%26+moon", "x-subscription-token: key-b"]),
        ("tavily", &["POST /search ", "authorization: Bearer key-t", r#""query":"tide & moon""#]),
    ];
    for (engine, expected) in cases {
        let (site, mut bed) = (Site::start(), bed());
        bed.env.insert("BRAVE_API_KEY".into(), "key-b".into());
        bed.env.insert("TAVILY_API_KEY".into(), "key-t".into());
        let (engine, url) =
            (format!("web.search={engine}"), format!("web.search_url={}/", site.url));
        let search = call("web_search", json!({ "query": "tide & moon" }));
        let run = flat(&bed, [search], &["--set", &engine, "--set", &url]);
        let hit =
            json!({ "title": "Tides", "url": "https://example.com/t", "snippet": "Twice a day" });
        assert_eq!(value(&run.results()[0]), json!({ "results": [hit] }), "{engine}");
        let request = &site.requests.lock()[0];
        has(request, expected);
        assert_eq!(request.contains("key-"), !engine.ends_with("searxng"));
    }
}

#[test]
fn a_search_that_cannot_work_says_what_to_set() {
    let (site, bed) = (Site::start(), bed());
    let search = || [call("web_search", json!({ "query": "tides" }))];
    has(&flat(&bed, search(), &[]).results()[0], &["UNAVAILABLE", "BRAVE_API_KEY"]);
    let wrong = format!("web.search_url={}/elsewhere", site.url);
    has(&flat(&bed, search(), &["--set", &wrong]).results()[0], &["404", "`json` format"]);
    let flags = [STANDARD, ["--set", "web.search=searxng"]].concat();
    has(&bed.start(dashr_testbed::script([]), &flags).wait().exits(2).stderr, &["web.search_url"]);
}
