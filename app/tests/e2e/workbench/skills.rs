//! Skills.

use dashr_testbed::{Bed, Reply, call, json};

use super::{first_conversation, flat, value};
use crate::{bed, has, lacks};

fn document(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nBody of {name}.\n")
}

fn install(bed: &Bed, folder: &str, name: &str, description: &str) {
    bed.write(format!("{folder}/{name}/SKILL.md"), document(name, description));
}

fn skill(name: &str) -> Reply {
    call("skill", json!({ "name": name }))
}

#[test]
fn every_place_is_searched_and_the_nearest_wins() {
    let mut bed = bed();
    bed.write(".git/HEAD", "");
    install(&bed, ".agents/skills", "brew", "The root's way.");
    install(&bed, "app/.dsh/skills", "brew", "The app's way.");
    install(&bed, ".dsh/skills/collection/kitchen", "bake", "From a collection.");
    install(&bed, "../home/skills", "mend", "From DASHR's home.");
    install(&bed, "../user/.agents/skills", "knit", "From the home folder.");
    install(&bed, "../extra", "sew", "From the config.");
    bed.work.push("app");
    let run = flat(&bed, [skill("brew"), skill("bkae")], &["--set", "skills.dirs=[../../extra]"]);
    let menu = run.steps()[0].conversation();
    has(&menu, &["app's way", "a collection", "DASHR's home", "home folder", "the config"]);
    lacks(&run.steps()[0].raw, &["root's way", "Body of"]);
    has(&run.results()[0], &["app/.dsh/skills/brew/SKILL.md", "Body of brew."]);
    has(&run.results()[1], &["NOT_FOUND", "did you mean `bake`?"]);
}

#[test]
fn a_broken_skill_is_named_once_and_skipped() {
    let bed = bed();
    install(&bed, ".agents/skills", "sound", "It works.");
    bed.write(".agents/skills/bare/SKILL.md", "# No front matter\n");
    let run = flat(&bed, [skill("bare"), skill("sound")], &[]);
    assert_eq!(run.stderr.matches("warning: the skill").count(), 1, "{}", run.stderr);
    has(&run.stderr, &["bare/SKILL.md is skipped: it has no front matter"]);
    has(&run.results()[0], &["NOT_FOUND", "no front matter"]);
    has(&run.results()[1], &["Body of sound."]);
}

#[test]
fn a_file_from_windows_reads_the_same() {
    let bed = bed();
    let text = format!("\u{feff}{}", document("tea", "Brews 绿茶.").replace('\n', "\r\n"));
    bed.write(".agents/skills/Tea Room/skill.md", text);
    let run = flat(&bed, [skill("TEA")], &[]);
    has(&run.steps()[0].conversation(), &["- tea: Brews 绿茶.\n"]);
    assert!(run.results()[0].ends_with("\n\nBody of tea."));
}

#[test]
fn five_hundred_skills_cost_under_four_kilobytes_and_search_finds_the_rest() {
    let bed = bed();
    let empty = flat(&bed, [], &[]).steps()[0].raw.len();
    for number in 0..498 {
        let description = format!("Handles chore {number}. {}", "It is thorough. ".repeat(30));
        install(&bed, ".agents/skills", &format!("chore-{number}"), &description);
    }
    install(&bed, ".agents/skills", "zither", "Tunes the strings of old instruments.");
    install(&bed, ".agents/skills", "zongzi", "教你怎样包粽子和煮糯米");
    let queries = ["tuning a string", "我想包粽子", "糯", "walrus"];
    let run = flat(&bed, queries.map(|it| call("skill_search", json!({ "query": it }))), &[]);
    assert!(run.steps()[0].raw.len() - empty <= 4096);
    has(&run.steps()[0].conversation(), &["`skill_search` finds the other"]);
    let best: Vec<_> =
        run.results().iter().map(|it| value(it)["skills"][0]["name"].clone()).collect();
    assert_eq!(json!(best), json!(["zither", "zongzi", "zongzi", null]));
}

#[test]
fn the_example_in_the_shipped_skill_creator_is_a_skill_at_once() {
    let bed = bed();
    has(&first_conversation(&bed), &["- skill-creator: "]);
    let write_example = Reply::from_fn(|request| {
        let guide = request.last();
        let example = guide.split("```markdown\n").nth(1).unwrap().split("```").next().unwrap();
        let path = ".agents/skills/release-notes/SKILL.md";
        call("write", json!({ "file_path": path, "content": example }))
    });
    let make_folder = call("bash", json!({ "command": "mkdir -p .agents/skills/release-notes" }));
    let run = flat(&bed, [make_folder, skill("skill-creator"), write_example], &[]);
    has(&run.steps()[3].last(), &["- release-notes: Drafts release notes"]);
}

#[test]
fn a_skill_saved_in_the_harness_is_read_like_any_other() {
    let bed = bed();
    let entry = json!({ "action": "create", "kind": "skill", "title": "Tie a knot", "content": "Left over right." });
    let search = call("skill_search", json!({ "query": "knots" }));
    let results = flat(&bed, [call("harness", entry), skill("tie a knot"), search], &[]).results();
    has(&results[1], &["Left over right."]);
    assert_eq!(value(&results[2])["skills"][0]["name"], "Tie a knot");
}

#[test]
fn a_python_skill_is_importable_even_one_written_in_the_session() {
    let bed = bed();
    install(&bed, ".agents/skills", "tides", "Predicts tides.");
    bed.write(".agents/skills/tides/src/tide_table/__init__.py", "HIGH = 6 * 7\n");
    let write = format!(
        "await write('.agents/skills/moon/moon/__init__.py', 'DAYS = 28 + 1')\n\
         await write('.agents/skills/moon/SKILL.md', {:?})",
        document("moon", "Counts days.")
    );
    let cells = ["import tide_table; tide_table.HIGH", &write, "import moon; moon.DAYS"];
    let run = bed.run(cells.map(dashr_testbed::cell), &[]);
    has(&run.steps()[0].conversation(), &["Predicts tides. (Python: import tide_table)"]);
    assert_eq!([run.results()[0].trim(), run.results()[2].trim()], ["42", "29"]);
}

#[test]
fn a_cloned_collection_loads_less_what_is_for_people_only() {
    let bed = bed();
    install(&bed, ".agents/skills/agents/plugins/sailing/skills", "tides", "Reads tide tables.");
    install(&bed, ".agents/skills/skills/skills/.curated", "charts", "Draws charts.");
    install(&bed, ".agents/skills/skills/.git", "stale", "Is no skill.");
    install(&bed, ".agents/skills", "ferry", "Launches it.\ndisable-model-invocation: true");
    let search = call("skill_search", json!({ "query": "launches" }));
    let run = flat(&bed, [skill("ferry"), skill("fery"), search], &[]);
    has(&run.steps()[0].conversation(), &["Reads tide tables.", "Draws charts."]);
    lacks(
        &run.steps()[3].conversation(),
        &["Is no skill", "Launches it", "Body of", "mean `ferry`"],
    );
}
