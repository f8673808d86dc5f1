//! How the results of tools print.

use super::check;
use crate::bed;

#[test]
fn a_result_prints_as_in_a_terminal_and_is_still_a_dict() {
    let bed = bed();
    bed.write("a.txt", "one\ntwo\nthree\n");
    let edited = format!("Edited {}/a.txt", bed.work.display());
    let job =
        "await job_output((await bash('echo up', run_in_background=True))['jobId'], wait='true')";
    check(
        &bed,
        &[
            (
                "done = await bash('echo out; echo err >&2; exit 3'); done",
                "out\nerr\n[exit code 3]",
            ),
            ("done['exitCode'], done['stdout']['text']", r"(3, 'out\n')"),
            ("print(await bash('true'))", "[no output]"),
            (r"await bash('printf 10%%\\\\r99%%')", "99%"),
            ("await read('a.txt')", "one\ntwo\nthree"),
            ("await read('a.txt', '2', 1, description='Look')", "two\n[lines 2-2 of 3]"),
            ("await asyncio.gather(bash('seq 2'), bash('echo 3'))", "[0]\n1\n2\n[1]\n3"),
            ("await grep('^t')", "a.txt:2:two\na.txt:3:three"),
            ("await file_glob('*.txt')", "a.txt"),
            ("await edit('a.txt', 'one', '1')", &edited),
            (
                &format!("str({job}).replace((await job_list())[0]['id'], 'ID')"),
                "up\n[ID: exit code 0]",
            ),
            ("done['new'] = 7; done", "out\nerr\n[exit code 3]\n[new: 7]"),
            ("done.clear(); done", "{}"),
        ],
    );
}
