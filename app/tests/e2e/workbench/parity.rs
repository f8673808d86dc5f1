//! Someone who comes from dsh misses none of its tools.

use std::collections::BTreeSet;

use dashr_testbed::{DONE, cell, say, team};

use super::flat;
use crate::{bed, has};

const DSH_TOOLS: &str = "bash job_output job_list job_kill read write edit glob grep read_image \
    subagent subagent_fork send_message list_agents interrupt_agent workflow ralph create_goal \
    get_goal update_goal memory_add memory_search memory_list memory_flush todo_write web_search \
    ask_user_question skill exit_plan_mode";

const USE_EACH: &str = r#"
    await write('a.txt', 'one')
    await edit('a.txt', 'one', 'two')
    await read('a.txt'); await file_glob('*.txt'); await grep('two')
    await read_image('dot.gif')
    job = (await bash('sleep 600', run_in_background=True))['jobId']
    await job_output(job); await job_list(); await job_kill(job)
    child = (await rlm('spawn', 'ROLE=child', run_in_background=False))['subagentId']
    await rlm('fork', 'ROLE=child', run_in_background=False)
    await agent_list()
    await rlm('interrupt', subagent_id=child)
    await rlm_workflow([{'id': 'only', 'prompt': 'ROLE=child'}])
    await rlm_ralph('ROLE=child', 1, 'true')
    await create_goal('Try every tool'); await get_goal(); await update_goal('complete')
    await memory_add('A fact.'); await memory_search('fact'); await memory_list(); await memory_flush()
    await todo_write([{'content': 'Try', 'status': 'completed'}])
    await skill('skill-creator')
    for needs_more in (web_search('x'), ask_user_question([{'id': 'a', 'question': 'b'}]), exit_plan_mode('x')):
        try:
            await needs_more
        except ToolCallError as error:
            assert error.code == 'UNAVAILABLE', error
    await agent_message('child', 'Once more.', child)
    print('all', 'ran')
"#;

const DOT: &[u8] = b"GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff\
    ,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;";

fn missing_from(names: impl IntoIterator<Item = String>) -> Vec<&'static str> {
    let names: BTreeSet<_> = names.into_iter().collect();
    assert_eq!(DSH_TOOLS.split(' ').count(), 29);
    DSH_TOOLS.split(' ').filter(|name| !names.contains(*name)).collect()
}

#[test]
fn each_tool_is_on_the_wire_in_standard() {
    let mut bed = bed();
    bed.env.insert("BRAVE_API_KEY".into(), "unused".into());
    let run = flat(&bed, [], &["--set", "llm.vision=true"]);
    assert_eq!(missing_from(run.steps()[0].tools()), [""; 0]);
}

#[test]
fn each_tool_is_reached_from_a_cell_in_rlm() {
    let bed = bed();
    bed.write("dot.gif", DOT);
    // The child's last answer wakes the root again, unless it comes within the first turn.
    let root = vec![cell(USE_EACH), say(DONE), say(DONE)];
    let run = bed.start(team([("root", root), ("child", vec![say("Yes."); 2])]), &[]);
    let run = run.wait().exits(0);
    has(&run.results()[0], &["all ran"]);
    assert_eq!(run.steps()[0].tools(), ["ipython"]);
    let nested = bed.log(run.session()).into_iter().filter(|event| event["type"] == "tool/nested");
    let called = nested.map(|event| event["data"]["name"].as_str().unwrap().to_owned());
    assert_eq!(missing_from(called), [""; 0]);
}
