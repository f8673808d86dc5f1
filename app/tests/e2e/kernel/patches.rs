//! Ordinary Python, which the kernel has to patch CPython and IPython for.

use dashr_testbed::cell;

use super::{check, pythons, timed, venv};
use crate::{bed, has};

const CLIENT: &str = "
import asyncio
async def slow(value):
    async with asyncio.timeout(100):
        return await asyncio.sleep(0.01, value)
def by_run(): return asyncio.run(slow(1))
def by_its_own_loop(): return asyncio.new_event_loop().run_until_complete(slow(2))
def by_the_current_loop(): return asyncio.get_event_loop().run_until_complete(slow(3))
def by_a_runner():
    with asyncio.Runner() as runner:
        return runner.run(slow(4))
def nested():
    async def wrong(): by_run()
    asyncio.run(wrong())
";

#[test]
fn ordinary_python_works_on_each_version() {
    let loops = "
        import client
        task = asyncio.create_task(client.slow(5))
        client.by_run(), client.by_its_own_loop(), client.by_the_current_loop(), client.by_a_runner(), await task
    ";
    let pools = "
        import concurrent.futures, multiprocessing
        def square(n): return n * client.by_run() * n
        with concurrent.futures.ProcessPoolExecutor(2) as executor, multiprocessing.Pool(2) as pool:
            print(list(executor.map(square, [2, 3])), pool.map(square, [4]))
    ";
    let future = "
        level = 2
        %reset -f
        from __future__ import annotations
        def depth(gauge: Undefined): ...
        await asyncio.sleep(0)
        return 'level' in globals(), depth.__annotations__
    ";
    let nested = "import warnings; warnings.simplefilter('ignore')\ntry: client.nested()\nexcept RuntimeError: print('refused')";
    for python in pythons() {
        let bed = bed();
        venv(&bed, &python, ".venv");
        bed.write("client.py", CLIENT);
        let cases = [
            (loops, "(1, 2, 3, 4, 5)"),
            ("asyncio.run(bash('echo from a tool'))", "from a tool"),
            (pools, "[4, 9] [16]"),
            (nested, "refused"),
            (future, "(False, {'gauge': 'Undefined'})"),
            ("def later(gauge: Undefined): ...", "[no output]"),
        ];
        check(&bed, &cases);
        let stuck = timed("kept = 1; asyncio.run(asyncio.sleep(600))", 0.3);
        let results = bed.run([stuck, cell("await asyncio.sleep(0, kept)")], &[]).results();
        has(&results[0], &["KeyboardInterrupt"]);
        assert_eq!(results[1], "1", "{python}");
    }
}

#[test]
fn matplotlib_gets_its_settings_and_programs_do_not() {
    let mut bed = bed();
    bed.env.retain(|name, _| !name.starts_with("MPL"));
    bed.write("matplotlib.py", "import os\nBACKEND = os.environ['MPLBACKEND']\n");
    let look = "import matplotlib, os; matplotlib.BACKEND, [it for it in os.environ if it.startswith('MPL')]";
    check(&bed, &[(look, "('module://matplotlib_inline.backend_inline', [])")]);
}
