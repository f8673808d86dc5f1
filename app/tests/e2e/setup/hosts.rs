//! `allow_hosts`, against servers on loopback.

use dashr_testbed::{Model, json};

use super::{bash, flat};
use crate::{bed, has, lacks};

/// It prints what a server gives: through the proxy, through a tunnel of it, or directly.
const GET: &str = r#"
import http.client, os, sys, urllib.parse
way, host, port = sys.argv[1:]
proxy = urllib.parse.urlparse(os.environ["https_proxy"]).netloc
link = http.client.HTTPConnection(f"{host}:{port}" if way == "direct" else proxy)
if way == "tunnel":
    link.set_tunnel(host, int(port))
link.request("GET", f"http://{host}:{port}/tide" if way == "proxy" else "/tide")
print(link.getresponse().read().decode())
"#;

#[test]
fn only_listed_hosts_are_reached_and_the_sandboxs_own_servers_work() {
    let mut bed = bed();
    bed.env.retain(|name, _| !name.to_lowercase().ends_with("_proxy"));
    bed.write("get.py", GET);
    let servers = [Model::start(), Model::start()];
    servers.iter().for_each(|server| server.serve("GET /tide", json!("ebbing")));
    let [listed, other] =
        servers.each_ref().map(|it| it.url().rsplit(':').next().unwrap().replace("/v1", ""));
    let ways = ["proxy", "tunnel", "direct"];
    let get = |port| ways.map(|way| bash(&format!("python3 get.py {way} 127.0.0.1 {port}")));
    let own = "python3 -c \"import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname()); print('own')\"";
    let steps = get(&listed).into_iter().chain(get(&other)).chain([bash(own)]);
    let results =
        flat(&bed, steps, &["--set", &format!("sandbox.allow_hosts=['127.0.0.1:{listed}']")])
            .results();
    results[..3].iter().for_each(|result| has(result, &["ebbing"]));
    lacks(&results[3..].concat(), &["ebbing"]);
    has(&results[3], &["The sandbox refused 127.0.0.1"]);
    assert_eq!((results[6].as_str(), servers[1].asides().len()), ("own", 0));
}

#[test]
fn an_entry_that_is_no_host_is_explained() {
    let run = bed().dashr(&["prompt", "--set", "sandbox.allow_hosts=['https://pypi.org/']"]);
    has(&run.exits(2).stderr, &["is no host"]);
}
