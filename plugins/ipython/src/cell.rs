//! Runs one cell: to its end, to an interrupt, or to the death of its kernel.

use std::collections::BTreeSet;
use std::time::Duration;

use dashr_sdk::kernels::{Cell, Executed};
use dashr_sdk::prelude::*;
use nix::sys::signal::Signal;

use crate::agent_kernel::AgentKernel;
use crate::images;
use crate::kernel::{Kernel, Process};

/// The kernel drops a signal that comes while its own code runs, so the signal is repeated.
const INTERRUPT_EVERY: Duration = Duration::from_millis(50);
const INTERRUPTS: u32 = 60;
const STUCK: &str = "The cell ignored an interrupt for 3 s, so the kernel was replaced.";
const DIED: &str = "The kernel died during this cell, which may have partly run. The cell ended \
    the process, crashed it or ran out of memory.";
const LOST: &str = "The kernel was lost during this cell, which may have partly run. Its Jupyter \
    Server restarted it, shut it down or went out of reach.";

/// The content of an `execute_reply`.
#[derive(Deserialize)]
struct Reply {
    status: String,
    dashr: Report,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// The value or the traceback.
    result: String,
    /// In base64.
    images: Vec<String>,
    runs_on: bool,
    /// Absent if they are the same as before.
    names: Option<BTreeSet<String>>,
}

pub async fn run(agent_kernel: &AgentKernel, cell: Cell) -> Result<Executed> {
    let turn = cell.cancel.run(agent_kernel.turn()).await?;
    let kernel = cell.cancel.run(agent_kernel.ready(&turn)).await?;
    let kernel =
        kernel.inspect_err(|error| agent_kernel.state.lock().failure = Some(error.clone()))?;
    if let Some(on_start) = &cell.on_start {
        on_start.call(()).await?;
    }
    let outcome = execute(agent_kernel, &kernel, &cell).await;
    let mut images = kernel.calls.end_cell();
    let mut parts = std::mem::take(&mut agent_kernel.state.lock().notes_for_cell);
    let is_error = !outcome.as_ref().is_ok_and(|reply| reply.status == "ok");
    match outcome {
        Ok(Reply { dashr: report, .. }) => {
            parts.push(kernel.output.take(&report.result));
            for encoded in &report.images {
                match images::save(&agent_kernel.agent.folder, encoded) {
                    Ok(image) => images.push(image),
                    Err(error) => parts.push(format!("[an image is left out: {error}]")),
                }
            }
            {
                let mut state = agent_kernel.state.lock();
                state.runs_on = report.runs_on;
                if let Some(names) = report.names {
                    state.names = names;
                }
            }
            agent_kernel.note_change();
        }
        Err(cause) => {
            kernel.kill();
            parts.push(without_our_frames(&kernel.output.take("")));
            let replaced = agent_kernel.closed.run(agent_kernel.replace(&turn, cause)).await?;
            parts.push(replaced.unwrap_or_else(|error| {
                crate::inventory::reset(cause, &format!("No new kernel could be started: {error}"))
            }));
        }
    }
    parts
        .extend(images.iter().map(|it| format!("[image {}x{}: {}]", it.width, it.height, it.path)));
    let lines: Vec<_> =
        parts.iter().map(|it| it.trim_end_matches('\n')).filter(|it| !it.is_empty()).collect();
    Ok(Executed::new(lines.join("\n"))
        .with_images(images)
        .with_is_error(is_error)
        .with_interrupted(is_error && cell.cancel.is_cancelled()))
}

/// Python's report of a crash lists the innermost frame first, so ours are at its end.
fn without_our_frames(output: &str) -> String {
    let is_ours = |line: &str| line.starts_with("  File ") && line.ends_with(" in run_user_code");
    output.lines().take_while(|line| !is_ours(line)).collect::<Vec<_>>().join("\n")
}

/// The kernel's reply, or why there will be none.
async fn execute(
    agent_kernel: &AgentKernel,
    kernel: &Kernel,
    cell: &Cell,
) -> Result<Reply, &'static str> {
    let running = async {
        let AgentKernel { pool, agent, .. } = agent_kernel;
        let mut changes = json!({ "importPath": pool.import_path(agent, kernel).await });
        if let Some(functions) = kernel.calls.begin_cell(&cell.call_id, cell.functions.clone()) {
            changes["functions"] = functions;
        }
        kernel.execute(&cell.code, json!({ "dashr": changes })).await
    };
    let death = || if kernel.is_lost() { LOST } else { DIED };
    let interrupting = async {
        drop(agent_kernel.closed.run(cell.cancel.cancelled()).await);
        // A slow or broken connection is not the cell's fault, so its time starts after that.
        if let Process::Remote(worker) = &kernel.process {
            kernel.signal(Signal::SIGINT);
            worker.catch_up().await;
        }
        for _ in (0..INTERRUPTS).take_while(|_| !kernel.is_lost()) {
            kernel.signal(Signal::SIGINT);
            tokio::time::sleep(INTERRUPT_EVERY).await;
        }
    };
    tokio::select! {
        biased;
        reply = running => reply.map_err(|_| death()),
        () = kernel.link.closed.cancelled() => Err(death()),
        () = interrupting => Err(if kernel.is_lost() { LOST } else { STUCK }),
    }
}
