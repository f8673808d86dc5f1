//! A cell can write anything to the socket that carries its calls.

use dashr_testbed::{Value, fuzz, json};

use crate::bed;

/// A damaged frame costs at most the kernel, which is replaced, and never the launcher.
#[test]
fn no_frame_brings_the_launcher_down() {
    let bed = bed();
    bed.write("chart.txt", "seven fathoms");
    let calls = [
        ("read", json!({ "file_path": "chart.txt", "offset": 1, "limit": 5 })),
        ("grep", json!({ "pattern": "seven", "path": "chart.txt", "include": "*.txt" })),
        ("recall", json!({ "query": "seven", "seq": 3, "offset": 0, "limit": 2 })),
        ("job_output", json!({ "job_id": "job-1", "wait": true, "timeout": 1 })),
        ("agent_observe", json!({ "subagent_id": "1", "limit": 3 })),
        ("todo_write", json!({ "todos": [{ "content": "Sound", "status": "pending" }] })),
        ("harness", json!({ "action": "create", "kind": "memory", "title": "A", "content": "B" })),
    ];
    let calls = calls.map(|(tool, arguments)| {
        json!({ "call": 1_000_000, "tool": tool, "arguments": arguments, "cwd": bed.work })
    });
    let others =
        [json!({ "cancel": 1_000_000 }), json!({ "answer": 0, "value": [], "error": "A" })];
    let samples = [&calls[..], &others].concat();

    let mut cells = Vec::new();
    for (seed, mut random) in fuzz::seeds(40) {
        let mut frame: Value = random.choice(&samples).unwrap().clone();
        fuzz::spoil(&mut frame, random.choice(&samples).unwrap(), &mut random);
        let mut bytes = frame.to_string().into_bytes();
        if random.u8(..8) == 0 {
            fuzz::bytes(&mut bytes, &mut random);
        }
        bed.write(format!("frames/{seed}"), bytes);
        cells.push(format!(
            "from dashr_kernel import frames, link\n\
             link.Link.current._transport.write(frames.pack(open('frames/{seed}', 'rb').read()))\n\
             len(await job_list())"
        ));
    }
    let mut survived = 0;
    for cells in cells.chunks(40) {
        let last = ["(await read('chart.txt'))['text']"];
        let sources: Vec<_> = cells.iter().map(String::as_str).chain(last).collect();
        let run = bed.run(sources.iter().map(|it| dashr_testbed::cell(it)), &[]);
        crate::lacks(&run.stderr, &["panicked"]);
        crate::has(run.results().last().unwrap(), &["seven fathoms"]);
        survived += run.results().iter().filter(|result| result.ends_with('0')).count();
    }
    assert!((5..cells.len() - 2).contains(&survived), "{survived} frames left the kernel alive");
}
