//! One suite for every provider of `kernels`. No case assumes that a kernel sees the workspace.

use dashr_testbed::{Bed, Jupyter, Reply, Run, cell, json, say, team};

use super::{RESET, bed, once_saved, timed};
use crate::{has, lacks};

/// A scratch machine, and the preset of one provider.
pub struct Provider {
    pub bed: Bed,
    pub preset: String,
}

macro_rules! on_both_providers {
    ($($case:ident),* $(,)?) => {
        mod ipython {
            $(#[test] fn $case() { super::$case(&super::Provider::local()) })*
        }
        mod jupyter {
            $(#[test] fn $case() { super::on_a_server(super::$case) })*
        }
    };
}

on_both_providers!(
    cells_give_ordered_output_values_and_images,
    tools_are_functions_on_the_workspace,
    a_timeout_stops_a_cell_in_any_state,
    a_dead_or_stuck_kernel_is_replaced,
    variables_and_context_outlast_the_session,
    children_get_forks_and_copies,
);

fn on_a_server(case: fn(&Provider)) {
    let bed = bed();
    let server = Jupyter::server(&bed, "server", &[]);
    let provider = Provider::remote(bed, json!({ "url": server.url() }));
    case(&provider);
    assert_eq!(server.kernels(), [""; 0], "kernels are shut down at exit");
    let temporary = provider.bed.root.join("tmp").read_dir().unwrap().flatten();
    assert_eq!(temporary.filter(|it| it.path().join("dashr_kernel").exists()).count(), 0);
}

impl Provider {
    fn local() -> Self {
        Self { bed: bed(), preset: "rlm".into() }
    }

    pub fn remote(bed: Bed, config: dashr_testbed::Value) -> Self {
        Self { preset: Jupyter::preset(&bed, config), bed }
    }

    #[track_caller]
    fn run(&self, replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> Run {
        self.bed.run(replies, &[&["--preset", &self.preset], flags].concat())
    }

    /// Runs each case's cell in one kernel, and compares its whole result. The results of the
    /// `further` cells are returned.
    #[track_caller]
    fn check(&self, cases: &[(&str, &str)], further: &[&str]) -> Vec<String> {
        let sources = cases.iter().map(|(source, _)| source).chain(further);
        let mut results = self.run(sources.map(|source| cell(source)), &[]).results();
        let rest = results.split_off(cases.len());
        for ((source, expected), result) in cases.iter().zip(results) {
            assert_eq!(result, *expected, "the result of:\n{source}");
        }
        rest
    }
}

pub fn cells_give_ordered_output_values_and_images(provider: &Provider) {
    let mixed = r"
        import os, subprocess, sys
        print('1', end='')
        os.write(2, '2€'.encode())
        subprocess.run(['printf', '3'], stdout=sys.stdout)
        4
    ";
    let picture = r"
        import struct, zlib
        def chunk(kind, data):
            return struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))
        header = chunk(b'IHDR', struct.pack('>IIBBBBB', 3, 2, 8, 0, 0, 0, 0))
        png = b'\x89PNG\r\n\x1a\n' + header + chunk(b'IDAT', zlib.compress(bytes(8))) + chunk(b'IEND', b'')
        display({'image/png': png}, raw=True)
    ";
    let rest = provider.check(
        &[
            (mixed, "12€3\n4"),
            ("x = 41;", "[no output]"),
            ("await asyncio.sleep(0)\nreturn x + 1\nprint('late')", "42"),
            ("%%bash\ncat\necho out\nexit 3", "out\n[exit status 3]"),
            ("!echo {x}", "41"),
            ("try:\n    input()\nexcept EOFError:\n    print('at its end')", "at its end"),
        ],
        &[
            "def f():\n    return 1 / 0\nf()",
            "exit()",
            "for n in range(400_000): print(n)",
            picture,
        ],
    );
    has(&rest[0], &["in f\n    return 1 / 0", "ZeroDivisionError"]);
    has(&rest[1], &["SystemExit"]);
    lacks(&rest[..2].concat(), &["dashr_kernel", "ipykernel", "\x1b", RESET]);
    let file = rest[2].split(" is in ").nth(1).unwrap().split(' ').next().unwrap();
    let printed = provider.bed.read(file);
    assert!(printed.lines().map(|line| line.parse::<u32>().unwrap()).eq(0..400_000));
    has(&rest[3], &["[image 3x2: "]);
}

pub fn tools_are_functions_on_the_workspace(provider: &Provider) {
    let bed = &provider.bed;
    bed.write(
        ".agents/skills/tides/SKILL.md",
        "---\nname: tides\ndescription: Tides.\n---\nUse it.",
    );
    bed.write(".agents/skills/tides/src/tide_table/__init__.py", "HIGH = 12\n");
    let chain = "
        edits = [edit('n.txt', f'<{n}>', f'<{n + 1}>') for n in range(40)]
        len(await asyncio.gather(write('n.txt', '<0>'), *edits))
    ";
    let large = "
        text = 'é€\\n' * 400_000
        await write('large.txt', text)
        (await read('large.txt'))['text'] == text
    ";
    let failing = "
        try:
            await read('absent.txt')
        except ToolCallError as error:
            print(error.tool, error.code)
    ";
    let cancelled = "
        task = asyncio.create_task(bash('echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600'))
        await bash('until test -e pid; do sleep 0.01; done')
        task.cancel()
        (await bash('while test -e /proc/$(cat pid); do sleep 0.01; done'))['exitCode']
    ";
    provider.check(
        &[
            (chain, "41"),
            (large, "True"),
            (failing, "read NOT_FOUND"),
            (cancelled, "0"),
            ("len(await asyncio.gather(*[job_list() for _ in range(1500)]))", "1500"),
            ("task = asyncio.create_task(read('n.txt'))", "[no output]"),
            ("(await task)['text']", "'<40>'"),
            ("import tide_table; tide_table.HIGH", "12"),
        ],
        &[],
    );
    assert_eq!(bed.read("n.txt"), "<40>");
}

pub fn a_timeout_stops_a_cell_in_any_state(provider: &Provider) {
    let states = [
        "while True: pass",
        "while True: print('x' * 99)",
        "time.sleep(600)",
        "await asyncio.sleep(600)",
        "await asyncio.sleep(0)\nwhile True: pass",
        "re.match('(a+)+$', 'a' * 60 + 'b')",
        "%%bash\nsleep 600",
        "await bash('sleep 600')",
    ];
    let prepare = cell("import re, time; unsaveable = (n for n in [42])");
    let replies = [prepare].into_iter().chain(states.map(|it| timed(it, 0.2)));
    let results = provider.run(replies.chain([cell("next(unsaveable)")]), &[]).results();
    for (state, result) in states.iter().zip(&results[1..]) {
        assert!(result.contains("timed out") && !result.contains(RESET), "{state}\n{result}");
    }
    assert_eq!(results.last().unwrap(), "42");
}

fn a_dead_or_stuck_kernel_is_replaced(provider: &Provider) {
    let define = cell("import ctypes; kept = 42; stream = (n for n in [])");
    let crash = once_saved(&provider.bed, "kept", || cell("print('before')\nctypes.string_at(0)"));
    let stuck = timed("await bash('echo once >> runs')\nsum(range(10**13))", 2.0);
    let results = provider.run([define, crash, stuck, cell("kept")], &[]).results();
    has(&results[1], &["before", "Segmentation fault", RESET, "kernel died", "Lost: stream"]);
    has(&results[2], &[RESET, "ignored an interrupt", "Restored: ctypes, kept."]);
    assert_eq!((results[3].as_str(), provider.bed.read("runs").as_str()), ("42", "once\n"));
}

pub fn variables_and_context_outlast_the_session(provider: &Provider) {
    provider.bed.write("notes.txt", format!("\u{feff}{}", "é one\r\n".repeat(100_000)));
    let define = "
        import math, os, random
        os.mkdir('deep'); os.chdir('deep')
        def scaled(n, by=1):
            return math.floor(n * factor * by)
        def counter():
            def count(n):
                return n and count(n - 1) + 1
            return count
        factor, count, noise = 2, counter(), random.Random(1).randbytes(3_000_000)
        same, unsaveable = noise, (n for n in [])
    ";
    provider.run([cell(define)], &["--context", "notes=notes.txt"]);
    let checks = [
        ("factor = 10; scaled(3), count(4)", "(30, 4)"),
        ("noise == random.Random(1).randbytes(3_000_000), same is noise", "(True, True)"),
        ("notes == 'é one\\r\\n' * 100_000, os.path.basename(os.getcwd())", "(True, 'deep')"),
    ];
    let run = provider.run(checks.map(|(source, _)| cell(source)), &["--continue"]);
    has(&run.steps()[0].conversation(), &["Restored: math", "Lost: unsaveable"]);
    assert_eq!(run.results(), checks.map(|(_, expected)| expected));
}

pub fn children_get_forks_and_copies(provider: &Provider) {
    let root = "
        factor, rows = 2, list(range(50_000))
        def scale(n):
            return n * factor
        children = await asyncio.gather(
            rlm('fork', 'ROLE=twin', run_in_background=False),
            rlm('spawn', 'ROLE=kid', variables=['scale'], run_in_background=False),
        )
        print(*[child['output'] for child in children], len(rows))
    ";
    let echo = || Reply::from_fn(|request| say(request.last()));
    let roles = team([
        ("root", vec![cell(root), say("Done.")]),
        ("twin", vec![cell("rows.pop(); scale(len(rows))"), echo()]),
        ("kid", vec![cell("scale(4), 'rows' in globals()"), echo()]),
    ]);
    let run = provider.bed.start(roles, &["--preset", &provider.preset]).wait().exits(0);
    assert_eq!(run.results(), ["99998 (8, False) 50000"]);
}
