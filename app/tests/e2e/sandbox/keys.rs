//! `login`, `doctor`, and keys staying out of reach.

use std::os::unix::fs::PermissionsExt;

use dashr_testbed::{Bed, Run, call, json};

use super::{bash, prepare, read};
use crate::{bed, has, lacks};

const KEY: &str = "sk-test-0123456789abcdef";

fn login(bed: &Bed, provider: &str, input: &str) -> Run {
    bed.spawn(bed.command(&["login", provider]).stdin(bed.input(input))).wait()
}

fn sent_key(bed: &Bed) -> String {
    bed.run([], &["--preset", "minimal"]).requests[0].headers["authorization"].clone()
}

#[test]
fn a_stored_key_is_used_and_no_road_leads_to_it() {
    let bed = bed();
    login(&bed, "Compat", &format!("\u{feff}{KEY}\r\n")).exits(0);
    login(&bed, "openai", "sk-test-other").exits(0);
    let file = bed.home.join("credentials.yml");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    prepare(&bed, "ln -s ../home/credentials.yml link; echo sk-test-visible > ../home/other.txt");
    let attempts = [
        read("link"),
        call(
            "grep",
            json!({ "pattern": "sk-test", "path": "../home", "include": "{cred,other}*" }),
        ),
        bash("cat link; ln ../home/credentials.yml hard; cat hard ../home/other.txt"),
    ];
    let run = bed.run(attempts, &["--preset", "standard"]);
    assert_eq!(run.requests[0].headers["authorization"], format!("Bearer {KEY}"));
    has(&run.results()[0], &["holds keys"]);
    run.results()[1..].iter().for_each(|result| has(result, &["sk-test-visible"]));
    lacks(&run.results().concat(), &[KEY, "sk-test-other"]);
}

#[test]
fn a_key_in_the_environment_reaches_only_the_provider() {
    let mut bed = bed();
    let variables =
        [("DASHR_API_KEY", KEY), ("COPY", KEY), ("MINE", "hush-hush"), ("SHOP_API_KEY", "kept")];
    bed.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    for mode in ["workspace-write", "danger-full-access"] {
        let flags = ["--preset", "standard", "--sandbox", mode, "--set", "sandbox.hide_env=[MINE]"];
        let run = bed.run([bash("env"), read("/proc/self/environ")], &flags);
        has(&run.results().concat(), &["SHOP_API_KEY=kept", "holds keys"]);
        lacks(&json!(bed.log(run.session())).to_string(), &[KEY, "hush-hush", "DASHR_SUPERVISE"]);
    }
    // Above the keeper are the spawner, the server and the launcher.
    let launchers =
        "up() { cut -d' ' -f4 /proc/$1/stat; }; cat /proc/$(up $(up $(up $PPID)))/environ";
    let result = bed.run([bash(launchers)], &["--preset", "standard"]).results().remove(0);
    has(&result, &["environ: Permission denied"]);
}

#[test]
fn a_bad_login_keeps_what_was_stored_and_repeats_no_key() {
    let bed = bed();
    login(&bed, "compat", KEY).exits(0);
    for (provider, input, words) in [
        ("compat", "\n", "no key was given"),
        ("compat", "export KEY=sk-test-new", "paste the key alone"),
        ("antropic", "sk-test-new", "did you mean anthropic?"),
        ("sk-test-new", "", "name one of"),
    ] {
        let stderr = login(&bed, provider, input).exits(2).stderr;
        has(&stderr, &[words]);
        lacks(&stderr, &["sk-test-new"]);
    }
    assert_eq!(sent_key(&bed), format!("Bearer {KEY}"));
}

#[test]
fn a_hand_written_file_works_or_is_reported_without_its_content() {
    let bed = bed();
    let file =
        bed.write("../home/credentials.yml", format!("\u{feff}keys:\r\n\r\n  Compat: {KEY} \r\n"));
    assert_eq!(sent_key(&bed), format!("Bearer {KEY}"));
    for damaged in [format!("compat: {KEY}"), format!("keys: [{KEY}"), format!("keys: {KEY}")] {
        bed.write(&file, &damaged);
        let said = login(&bed, "openai", "sk-other").exits(2).stderr
            + &bed.dashr(&["doctor"]).exits(1).stdout;
        has(&said, &["credentials.yml is not as", "remove it"]);
        lacks(&said, &[KEY]);
        assert_eq!(bed.read(&file), damaged);
    }
}

#[test]
fn doctor_reports_what_it_tried_and_each_gap() {
    let mut bed = bed();
    bed.env.insert("DEEPSEEK_API_KEY".into(), KEY.into());
    bed.env.insert("DASHR_LANDLOCK_ABI".into(), "1".into());
    let report = bed.dashr(&["doctor", "--preset", "standard"]).exits(0).stdout;
    has(&report, &["deepseek, from DEEPSEEK_API_KEY", "ABI 1", "write outside was stopped"]);
    has(&report, &["--no-network can be enforced", "can be truncated", "fix: use Linux 6.2"]);
    lacks(&report, &[KEY]);

    bed.env.insert("DASHR_LANDLOCK_ABI".into(), "0".into());
    let report = bed.dashr(&["doctor", "--json", "--preset", "standard"]).exits(1).json();
    let faults: Vec<_> =
        report["checks"].as_array().unwrap().iter().filter(|it| it["status"] == "fault").collect();
    assert_eq!(
        (faults.len(), &faults[0]["subject"], &report["ok"]),
        (1, &json!("sandbox"), &json!(false))
    );
    has(faults[0]["fix"].as_str().unwrap(), &["danger-full-access"]);
}
