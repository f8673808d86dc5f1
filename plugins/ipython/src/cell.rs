//! Runs one cell: to its end, to an interrupt, or to the death of its kernel.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use dashr_sdk::Tap;
use dashr_sdk::kernels::{Cell, Displayed, Executed, Raised, Rich, Variable};
use dashr_sdk::prelude::*;
use nix::sys::signal::Signal;

use crate::agent_kernel::{AgentKernel, Turn};
use crate::kernel::{Kernel, Process};
use crate::{images, inventory};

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
    values: Vec<Rich>,
    raised: Option<Raised>,
    runs_on: bool,
    /// The argument of its `%restart`.
    restart: Option<String>,
    /// Absent if they are the same as before.
    names: Option<BTreeSet<String>>,
    /// Its directory, if it has no variable and has added nothing to the import path.
    bare_in: Option<Utf8PathBuf>,
    /// Present if they were asked for.
    variables: Option<Vec<Variable>>,
}

impl AgentKernel {
    pub async fn run(&self, cell: Cell) -> Result<Executed> {
        let turn = cell.cancel.run(self.turn()).await?;
        self.pool.source.admit().await?;
        let kernel = cell.cancel.run(self.ready(&turn)).await?;
        let kernel = kernel.inspect_err(|error| self.state.lock().failure = Some(error.clone()))?;
        let is_watched = self.before_cell(&kernel).await?;
        if let Some(on_start) = &cell.on_start {
            on_start.call(()).await?;
        }
        let source = format!("cell:{}", self.agent.id);
        kernel.output.show_on(Tap::new(&self.pool.ctx, &self.agent, &source, ""));
        kernel.is_bare.store(false, SeqCst);
        let outcome = self.execute(&kernel, &cell, is_watched).await;
        let last_words = match cell.cancel.is_cancelled() {
            true => kernel.calls.last_words().await,
            false => Vec::new(),
        };
        let mut images = kernel.calls.end_cell();
        let mut parts = std::mem::take(&mut self.state.lock().notes_for_cell);
        let is_error = !outcome.as_ref().is_ok_and(|reply| reply.status == "ok");
        match outcome {
            Ok(Reply { dashr: report, .. }) => {
                parts.push(kernel.output.take(&report.result));
                for encoded in &report.images {
                    match images::save(&self.agent.folder, encoded) {
                        Ok(image) => images.push(image),
                        Err(error) => parts.push(format!("[an image is left out: {error}]")),
                    }
                }
                let is_bare = !report.runs_on && report.bare_in.as_ref() == Some(&kernel.home);
                kernel.is_bare.store(is_bare, SeqCst);
                self.after_cell(&kernel, report.variables, report.runs_on);
                self.note_cell(report.runs_on, report.names);
                let raised = report.raised.filter(|_| is_error);
                if !cell.call_id.is_empty() && (raised.is_some() || !report.values.is_empty()) {
                    let displayed = Displayed::new(&cell.call_id).with_values(report.values);
                    self.agent.session.log(&displayed.with_raised(raised)).await?;
                }
                if let Some(place) = report.restart {
                    parts.push(self.restart(&turn, &place).await);
                }
            }
            Err(cause) => {
                kernel.kill();
                parts.push(without_our_frames(&kernel.output.take("")));
                let replaced = self.closed.run(self.replace(&turn, cause)).await?;
                parts.push(replaced.unwrap_or_else(|error| {
                    inventory::reset(cause, &format!("No new kernel could be started: {error}"))
                }));
            }
        }
        parts.extend(last_words);
        parts.extend(
            images.iter().map(|it| format!("[image {}x{}: {}]", it.width, it.height, it.path)),
        );
        let lines: Vec<_> =
            parts.iter().map(|it| it.trim_end_matches('\n')).filter(|it| !it.is_empty()).collect();
        Ok(Executed::new(lines.join("\n"))
            .with_images(images)
            .with_is_error(is_error)
            .with_interrupted(is_error && cell.cancel.is_cancelled()))
    }

    /// Does what `%restart` asked for, and says how that went.
    async fn restart(&self, turn: &Turn, place: &str) -> String {
        if !place.is_empty()
            && let Err(error) = self.pool.source.switch_environment(place).await
        {
            return format!("[The kernel stays as it is: {error}.]");
        }
        self.release(turn, "The kernel was restarted, as you asked.").await;
        "[The next cell runs in a new kernel, with these variables.]".into()
    }

    /// The kernel's reply, or why there will be none.
    async fn execute(
        &self,
        kernel: &Kernel,
        cell: &Cell,
        is_watched: bool,
    ) -> Result<Reply, &'static str> {
        let running = async {
            let AgentKernel { pool, agent, .. } = self;
            let import_path = pool.import_path(agent, kernel).await;
            let mut changes = json!({ "importPath": import_path, "describe": is_watched });
            if let Some(functions) = kernel.calls.begin_cell(&cell.call_id, cell.functions.clone())
            {
                changes["functions"] = functions;
            }
            if let Some(help) = kernel.calls.new_help(pool.help.visible(&agent.scope)) {
                changes["help"] = help;
            }
            if let Process::Local { template, .. } = &kernel.process {
                changes["guard"] =
                    json!(kernel.guard.address(&pool.ctx, agent, &template.scratch).await?);
            }
            kernel.execute(&cell.code, json!({ "dashr": changes })).await
        };
        let death = || if kernel.is_lost() { LOST } else { DIED };
        let interrupting = async {
            drop(self.closed.run(cell.cancel.cancelled()).await);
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
}

/// Python's report of a crash lists the innermost frame first, so ours are at its end.
fn without_our_frames(output: &str) -> String {
    let is_ours = |line: &str| line.starts_with("  File ") && line.ends_with(" in run_user_code");
    output.lines().take_while(|line| !is_ours(line)).collect::<Vec<_>>().join("\n")
}
