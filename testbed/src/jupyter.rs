//! Real Jupyter servers on loopback. They are installed once, in the cache.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Bed, Running};

/// Nothing of DASHR's is among these, not even cloudpickle.
const PACKAGES: &str =
    "ipykernel==7.4.0 jupyter-kernel-gateway==3.0.1 jupyter-server==2.21.3 trustme==1.2.1";

/// A server, which is killed when this is dropped. Its kernels then exit by themselves.
pub struct Jupyter {
    /// Its port on 127.0.0.1.
    pub port: u16,
    /// Where its kernels start. This is not the workspace.
    pub folder: PathBuf,
    /// Its process.
    pub process: Running,
}

impl Jupyter {
    /// The token of every server, unless its flags give another.
    pub const TOKEN: &str = "0f3a9c51d7e24b68a1c0heron";

    /// A `jupyter server`, in the folder `name` of the bed.
    pub fn server(bed: &Bed, name: &str, flags: &[&str]) -> Self {
        let flags = [&["--allow-root", "--no-browser"], flags].concat();
        Self::start(bed, name, "jupyter-server", "JUPYTER_TOKEN", &flags)
    }

    /// A Jupyter Kernel Gateway.
    pub fn gateway(bed: &Bed, name: &str) -> Self {
        let flags = ["--JupyterWebsocketPersonality.list_kernels=True"];
        Self::start(bed, name, "jupyter-kernelgateway", "KG_AUTH_TOKEN", &flags)
    }

    /// The Python that the servers run on.
    pub fn python(bed: &Bed) -> PathBuf {
        // An optional checker of jsonschema's, whose import is half of a server's start.
        let remove = "bin/pip uninstall --yes rfc3987-syntax";
        let install = format!("python3 -m venv . && bin/pip install {PACKAGES} && {remove}");
        bed.installed(&install).join("bin/python")
    }

    /// Writes a preset whose `jupyter` row has this config, and returns its path.
    pub fn preset(bed: &Bed, config: Value) -> String {
        let rows =
            json!([{ "id": "ipython", "disabled": true }, { "id": "jupyter", "config": config }]);
        let preset = json!({ "extends": "rlm", "plugins": rows });
        bed.write(bed.root.join("remote.yml"), preset.to_string()).display().to_string()
    }

    /// Its address, without TLS.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The ids of its kernels.
    pub fn kernels(&self) -> Vec<String> {
        let listed: Vec<Value> =
            serde_json::from_str(&self.request("GET", "/api/kernels")).unwrap();
        listed.iter().map(|kernel| kernel["id"].as_str().unwrap().to_owned()).collect()
    }

    /// The body of its answer to a request that has none.
    pub fn request(&self, method: &str, path: &str) -> String {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let headers = format!("Host: 127.0.0.1\r\nAuthorization: token {}\r\n", Self::TOKEN);
        write!(connection, "{method} {path} HTTP/1.0\r\n{headers}Content-Length: 0\r\n\r\n")
            .unwrap();
        let mut answer = String::new();
        connection.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    fn start(bed: &Bed, name: &str, program: &str, token_variable: &str, flags: &[&str]) -> Self {
        let (program, folder) = (Self::python(bed).with_file_name(program), bed.root.join(name));
        fs::create_dir(&folder).unwrap();
        // If this is taken by then, the server picks another and says which.
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = bed.program(program);
        command.current_dir(&folder).env_remove("JUPYTER_TOKEN").env(token_variable, Self::TOKEN);
        command.args(["--ip=127.0.0.1", &format!("--port={free}")]).args(flags);
        let (mut process, mut port) = (bed.spawn(&mut command), None);
        process.until("the server to listen", |process| {
            port = announced_port(&process.stderr());
            port.is_some_and(|port| TcpStream::connect(("127.0.0.1", port)).is_ok())
        });
        Self { port: port.unwrap(), folder, process }
    }
}

fn announced_port(log: &str) -> Option<u16> {
    let (_, rest) = log.split_once("://127.0.0.1:")?;
    rest.split_once(|it: char| !it.is_ascii_digit())?.0.parse().ok()
}
