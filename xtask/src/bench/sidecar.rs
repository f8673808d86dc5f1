//! What a dsh plugin and a Python plugin cost: a call from a cell, and the start of its row.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, Result};
use dashr_testbed::{Bed, json};

use super::{Benchmark, Figure, Setup, median};

pub const ALL: &[Benchmark] = &[("sidecar", sidecar)];

const LAUNCHES: usize = 5;
const PLUGIN: &str = "
import { defineTool } from '@deepseek-ai/dsh-tools';
export const inject = ['tools'];
export function apply(ctx) {
  ctx.tools.register(defineTool({
    name: 'double',
    description: 'Doubles a number.',
    parameters: { number: { type: 'number', required: true } },
    output: { schema: { type: 'number' }, render: (_, it) => [{ type: 'text', text: `${it}` }] },
    execute: async ({ number }) => number * 2,
  }));
}";

const PYTHON_PLUGIN: &str = "
from dashr_plugin import Plugin
plugin = Plugin()
@plugin.tool
def double(number: int) -> int:
    'Doubles a number.'
    return number * 2
";

fn sidecar(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, calls) = (setup.bed().with_npm(), setup.size(2_000));
    let source = bed.pack("doubler", json!({}), &[("index.js", PLUGIN)]);
    let (dsh_call, dsh_start) = measure(&bed, &source, calls)?;
    bed.write("doubler/plugin.py", PYTHON_PLUGIN);
    let (python_call, python_start) = measure(&bed, "./doubler", calls)?;
    Ok(vec![
        Figure::new("a sidecar tool call, from a cell", dsh_call, "ms").at_most(2.0),
        Figure::time("one dsh plugin: to the first request", dsh_start),
        Figure::new("a Python plugin's tool call, from a cell", python_call, "ms").at_most(1.0),
        Figure::time("one Python plugin: to the first request", python_start),
    ])
}

/// The median milliseconds of a call, and the median time to the first request.
fn measure(bed: &Bed, source: &str, calls: impl Display) -> Result<(f64, Duration)> {
    bed.spawn(&mut bed.command(&["plugin", "add", source])).wait_for_ever().exits(0);
    bed.write("with.yml", "{extends: rlm, plugins: [{id: doubler}]}");
    let flags = ["--preset", "./with.yml"];
    let cell = format!(
        "import statistics, time
times = []
for number in range({calls}):
    started = time.perf_counter()
    assert await double(number) == 2 * number
    times.append(time.perf_counter() - started)
statistics.median(times) * 1000"
    );
    let result = bed.cells(&[&cell], &flags).concat();
    let call = result.trim().parse().with_context(|| format!("the cell gave {result}"))?;
    let starts =
        (0..LAUNCHES).map(|_| bed.run([], &flags)).map(|it| it.requests[0].arrived - it.started);
    Ok((call, median(starts)))
}
