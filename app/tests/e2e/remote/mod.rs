//! Kernels on real Jupyter servers on loopback, and what both providers of kernels must do.

mod access;
mod conformance;
mod connections;
mod servers;
mod wire;

use dashr_testbed::{Bed, Jupyter, Reply, Request, Run, Value, call, eventually, json};

const RESET: &str = "<ipython_kernel_reset>";

/// A scratch machine with the servers' token in its usual variable.
fn bed() -> Bed {
    let mut bed = crate::bed();
    bed.env.insert("JUPYTER_TOKEN".into(), Jupyter::TOKEN.into());
    bed
}

/// Runs replies and a final answer with a `jupyter` row of this config.
#[track_caller]
fn run(bed: &Bed, config: Value, replies: impl IntoIterator<Item = Reply>) -> Run {
    bed.run(replies, &["--preset", &Jupyter::preset(bed, config)])
}

fn timed(source: &str, seconds: f64) -> Reply {
    call("ipython", json!({ "cell": source, "timeout": seconds }))
}

/// Decides a reply only once the asking agent's snapshot names a variable.
fn once_saved(bed: &Bed, name: &str, reply: impl Fn() -> Reply + Send + Sync + 'static) -> Reply {
    let (sessions, name) = (bed.home.join("sessions"), format!(r#""name":"{name}""#));
    Reply::from_fn(move |request: &Request| {
        let path = sessions.join(request.session()).join("kernel/manifest.json");
        eventually("a snapshot", || {
            std::fs::read_to_string(&path).is_ok_and(|it| it.contains(&name))
        });
        reply()
    })
}
