//! Several servers, and servers of other kinds.

use dashr_testbed::{Jupyter, Reply, cell, json, say, team};

use super::conformance::{self, Provider};
use super::{bed, run};
use crate::has;

#[test]
fn children_are_spread_over_the_servers_and_told_where_they_are() {
    let bed = bed();
    let first = Jupyter::server(&bed, "first", &[]);
    let own_token = ["--IdentityProvider.token=another-token", "--ServerApp.base_url=/user/ada/"];
    let second = Jupyter::server(&bed, "second", &own_token);
    let pasted = format!("{}/user/ada/lab?token=another-token", second.url());
    let preset = Jupyter::preset(&bed, json!({ "url": [first.url(), pasted] }));
    let root = "
        import os
        def place():
            return os.path.basename(os.getcwd())
        stream = (n for n in [])
        calls = [rlm('fork', 'ROLE=kid', run_in_background=False) for _ in range(2)]
        print(place(), *sorted(child['output'] for child in await asyncio.gather(*calls)))
    ";
    let kid = vec![cell("print(place())"), Reply::from_fn(|request| say(request.last()))];
    let roles = team([("root", vec![cell(root), say("Done.")]), ("kid", kid)]);
    let run = bed.start(roles, &["--preset", &preset]).wait().exits(0);
    assert_eq!(run.results(), ["first first second"]);
    has(&run.steps()[0].conversation(), &[&first.url(), "outside the sandbox", "is not there"]);
    let mut told = run.requests.iter().map(|request| request.conversation());
    let away = told.find(|it| it.contains(&format!("{}/user/ada/,", second.url()))).unwrap();
    has(&away, &["came from a snapshot", "on a Jupyter Server", "Lost: stream"]);
}

#[test]
fn cells_have_the_servers_files_and_tools_have_the_workspace() {
    let bed = bed();
    let server = Jupyter::server(&bed, "server", &[]);
    bed.write("a.txt", "here");
    let source = "
        import os, pathlib
        os.mkdir('deep'); os.chdir('deep')
        pathlib.Path('a.txt').write_text((await read('a.txt'))['text'] + ' and there')
        class Point: pass
    ";
    let preset = Jupyter::preset(&bed, json!({ "url": server.url() }));
    let run = bed.run([cell(source)], &["--preset", &preset, "--sandbox", "read-only"]);
    assert_eq!(bed.read(server.folder.join("deep/a.txt")), "here and there");
    has(&run.stderr, &["The sandbox does not reach"]);
    // With no cell, the run ends while its kernel is starting.
    let resumed = bed.run([], &["--continue"]);
    has(&resumed.steps()[0].conversation(), &["Lost: Point", "needs cloudpickle"]);
    assert_eq!(server.kernels(), [""; 0]);
}

#[test]
fn kernel_gateway_runs_cells_and_tools() {
    let bed = bed();
    let gateway = Jupyter::gateway(&bed, "gateway");
    let provider = Provider::remote(bed, json!({ "url": gateway.url() }));
    conformance::tools_are_functions_on_the_workspace(&provider);
    conformance::a_timeout_stops_a_cell_in_any_state(&provider);
    assert_eq!(gateway.kernels(), [""; 0]);
}

#[test]
fn an_older_ipykernel_works_and_saves_classes_if_it_has_cloudpickle() {
    let bed = bed();
    let python = bed.python_with("cloudpickle==3.1.3 ipykernel==6.29.5 ipython==8.39.0");
    let install = ["-m", "ipykernel", "install", "--user", "--name", "older"];
    bed.spawn(bed.program(python).args(install)).wait().exits(0);
    let server = Jupyter::server(&bed, "server", &[]);
    let config = json!({ "url": server.url(), "kernel": "older" });
    let define = cell("import ipykernel\nclass Point:\n    x = 3\npoint = Point()");
    let crash = super::once_saved(&bed, "point", || cell("import os; os._exit(1)"));
    let replies = [define, crash, cell("point.x, ipykernel.__version__")];
    assert_eq!(run(&bed, config.clone(), replies).results()[2], "(3, '6.29.5')");
    conformance::cells_give_ordered_output_values_and_images(&Provider::remote(bed, config));
}
