//! Tools as functions in cells.

use dashr_testbed::{call, cell, json};

use super::check;
use crate::{bed, has, lacks};

const CODE_OF: &str = "
    async def code_of(call):
        try:
            await call
        except ToolCallError as error:
            return error.tool, error.code
";

#[test]
fn a_function_takes_any_form_of_call_and_gives_plain_data() {
    let bed = bed();
    bed.write("a.txt", "one\ntwo\n");
    let forms = "
        from pathlib import Path
        calls = read({'file_path': 'a.txt', 'offset': 2}), read(offset=2, file_path='a.txt'), read(Path('a.txt'), 2)
        [result['text'] for result in await asyncio.gather(*calls)]
    ";
    let plain = "
        import json, pickle
        result = await read('a.txt')
        json.loads(json.dumps(result)) == result, type(pickle.loads(pickle.dumps(result))) is dict
    ";
    check(
        &bed,
        &[
            (CODE_OF, "[no output]"),
            (forms, r"['two\n', 'two\n', 'two\n']"),
            (plain, "(True, True)"),
            ("'one\\ntwo' in str(result)", "True"),
            ("write('b.txt', 'left un-awaited');", "[no output]"),
            ("await code_of(read('a.txt', 1, 2, 3))", "('read', 'INVALID_ARGS')"),
            ("await code_of(read('a.txt', file_path='b'))", "('read', 'INVALID_ARGS')"),
            ("await code_of(write('a.txt', object()))", "('write', 'INVALID_ARGS')"),
            (r"await code_of(write('a.txt', '\udc80'))", "('write', 'INVALID_ARGS')"),
            ("await code_of(read(json.loads('[' * 200 + ']' * 200)))", "('read', 'INVALID_ARGS')"),
            ("await code_of(file_glob(None))", "('file_glob', 'INVALID_ARGS')"),
            ("(await asyncio.to_thread(asyncio.run, read('a.txt')))['totalLines']", "2"),
        ],
    );
    assert_eq!(bed.read("a.txt"), "one\ntwo\n");
    assert_eq!(bed.read("b.txt"), "left un-awaited");
}

#[test]
fn a_function_can_be_shadowed_but_not_lost() {
    let bed = bed();
    let results = bed.cells(
        &[
            "read = list = print = 3",
            "del read, print; import builtins; del builtins.write",
            "await write('a.txt', 'back'); print((await read('a.txt'))['text']); help(read)",
        ],
        &[],
    );
    has(&results[2], &["back", "read(file_path: str, offset: int = None", "totalLines"]);
}

#[test]
fn changes_to_one_file_apply_in_the_order_made() {
    let bed = bed();
    let chain = "
        import os
        os.symlink('.', 'here')
        spellings = ['new/n.txt', './new/n.txt', 'here/new/n.txt']
        edits = [edit(spellings[n % 3], f'<{n}>', f'<{n + 1}>') for n in range(60)]
        len(await asyncio.gather(write('new/n.txt', '<0>'), *edits))
    ";
    check(&bed, &[(chain, "61")]);
    assert_eq!(bed.read("new/n.txt"), "<60>");
}

#[test]
fn more_calls_than_may_be_in_flight_all_finish() {
    let wide = "len(await asyncio.gather(*[job_list() for _ in range(1500)]))";
    check(&bed(), &[(wide, "1500")]);
}

#[test]
fn cancelling_the_await_cancels_the_call() {
    let cancel = "
        import os
        task = asyncio.create_task(bash('echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600'))
        while not os.path.exists('pid'):
            await asyncio.sleep(0.01)
        task.cancel()
        while os.path.exists(f'/proc/{int(open(\"pid\").read())}'):
            await asyncio.sleep(0.01)
        task.cancelled()
    ";
    assert_eq!(bed().run([super::timed(cancel, 100.0)], &[]).results(), ["True"]);
}

#[test]
fn a_task_calls_tools_between_cells() {
    let bed = bed();
    let spawn = "
        import os, sys
        async def later():
            while not os.path.exists('go'):
                await asyncio.sleep(0.01)
            print('from the task')
            await write('done', '')
            sys.exit()
        task = asyncio.create_task(later())
    ";
    let work = bed.work.clone();
    let next = dashr_testbed::Reply::from_fn(move |_| {
        std::fs::write(work.join("go"), "").unwrap();
        dashr_testbed::eventually("the task's call", || work.join("done").exists());
        cell("print('alive')")
    });
    let run = bed.run([cell(spawn), next], &[]);
    assert_eq!(run.results()[1], "from the task\nalive");
    let log = bed.log(run.session());
    let nested = log.iter().find(|event| event["type"] == "tool/nested").unwrap();
    assert!(nested["data"]["callId"].is_null(), "{nested}");
}

#[test]
fn a_direct_call_is_answered_with_a_cell_that_works() {
    let bed = bed();
    bed.write("a.txt", "x x");
    let edit = json!({ "file_path": "a.txt", "old_string": "x", "new_string": "\"é\"\n", "replace_all": true });
    let copy_the_cell = dashr_testbed::Reply::from_fn(|it| cell(it.last().lines().last().unwrap()));
    let others = [call("glob", json!({ "pattern": "*" })), call("subagent", json!({}))];
    let run = bed.run([call("edit", edit), copy_the_cell].into_iter().chain(others), &[]);
    assert_eq!(bed.read("a.txt"), "\"é\"\n \"é\"\n");
    has(&run.results()[2], &["only `ipython`", r#"await file_glob(pattern="*")"#]);
    lacks(&run.results()[3], &["await subagent"]);
}

#[test]
fn the_hybrid_preset_offers_a_tool_both_ways() {
    let bed = bed();
    let direct = call("write", json!({ "file_path": "a.txt", "content": "both" }));
    let run = bed.run([direct, cell("(await read('a.txt'))['text']")], &["--preset", "hybrid"]);
    let mut tools = run.steps()[0].tools();
    tools.sort();
    assert_eq!(tools, ["bash", "edit", "ipython", "read", "write"]);
    assert_eq!(run.results()[1], "'both'");
}

#[test]
fn the_prompt_or_help_names_every_function_and_no_other() {
    let list = "import builtins; print(*(n for n, f in vars(builtins).items() if hasattr(f, '__dashr_function__')))";
    let cells = [cell(list), cell("help('planning'); help('Web')")];
    let run = bed().run(cells, &["--set", "tools.mask=[grep]", "--set", "llm.vision=true"]);
    let (first, results) = (run.steps()[0], run.results());
    let offered = first.system() + &first.conversation();
    // These need a person, or a key.
    let unusable = ["ask_user_question", "rlm_heartbeat", "web_search"];
    for name in results[0].split(' ').filter(|name| !unusable.contains(name)) {
        has(&offered, &[name]);
    }
    has(&results[1], &unusable);
    lacks(&offered, &unusable);
    lacks(&(offered + &results[0]), &["grep"]);
}

#[test]
fn a_log_with_deep_arguments_can_be_read() {
    let bed = bed();
    let deep = "import json\nawait code_of(todo_write(json.loads('[' * 125 + ']' * 125)))";
    let run = bed.run([cell(CODE_OF), cell(deep)], &[]);
    let log = bed.log(run.session());
    let nested = log.iter().find(|event| event["type"] == "tool/nested").unwrap();
    has(nested["data"]["arguments"]["head"].as_str().unwrap(), &["[[[["]);
}
