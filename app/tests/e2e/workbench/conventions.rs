//! The text that a repository already has for other agents: CLAUDE.md, commands and skills.

use dashr_testbed::{Bed, Run, call, json, say, script};

use crate::{bed, has, lacks};

fn run(bed: &Bed, prompt: &str) -> Run {
    bed.start_with(prompt, script([say("One.")]), &["--preset", "standard"]).wait().exits(0)
}

#[test]
fn claude_md_stands_in_for_agents_md_and_imports_only_from_its_repository() {
    let mut bed = bed();
    bed.write(".git/HEAD", "");
    bed.write("../user/.claude/CLAUDE.md", "User's rule. @~/notes.md");
    bed.write("../user/notes.md", "User's import.");
    bed.write("../private.md", "Secret.");
    std::os::unix::fs::symlink("../private.md", bed.work.join("link.md")).unwrap();
    let root = "\u{feff}See @docs/a.md.\r\n\r\n`@docs/quoted.md` @../private.md @link.md\r\n```\r\n@docs/quoted.md\r\n```";
    bed.write("CLAUDE.md", root);
    bed.write("docs/a.md", "First import. @b.md");
    bed.write("docs/b.md", "Second import. @a.md @../CLAUDE.md");
    bed.write("docs/quoted.md", "Only quoted.");
    bed.write("app/AGENTS.md", "App's rule.");
    bed.write("app/CLAUDE.md", "Shadowed.");
    bed.work.push("app");
    let edit = call("bash", json!({ "command": "echo Edited import. > ../docs/b.md" }));
    let run = bed.run([edit], &["--preset", "standard", "--add-dir", ".."]);
    let first = run.requests[0].conversation();
    for once in ["User's rule.", "User's import.", "First import.", "Second import.", "App's rule."]
    {
        assert_eq!(first.matches(once).count(), 1, "{once} in {first}");
    }
    lacks(&first, &["Secret.", "Only quoted.", "Shadowed."]);
    has(&run.stderr, &["private.md, which is left out"]);
    has(&run.requests[1].conversation(), &["Edited import."]);
}

#[test]
fn commands_and_skills_are_slash_commands_that_replace_no_plugins() {
    let bed = bed();
    bed.write(
        ".claude/commands/git/fix.MD",
        "\u{feff}\r\n---\r\nDescription: Fixes\r\n---\r\nMend $1. !`touch ran`\r\n",
    );
    bed.write(".claude/commands/plan.md", "Do not plan.");
    bed.write(".claude/commands/open.md", "---\ndescription: Never closed\n");
    bed.write("../user/.claude/commands/greet.md", "Say hello.");
    let skill = "---\ndescription: Tides\ndisable-model-invocation: true\n---\nLook in ${CLAUDE_SKILL_DIR}.";
    bed.write(".claude/skills/tide/SKILL.md", skill);

    let fixed = run(&bed, "/git:fix 'issue 41'");
    assert_eq!((fixed.stdout.as_str(), bed.exists("ran")), ("One.\n", false));
    has(&fixed.requests[0].conversation(), &["Mend issue 41."]);
    has(&fixed.stderr, &["are not run", "/plan is taken", "open.md is skipped"]);
    let cases: [(&str, &[&str]); 4] = [
        ("/greet the crew", &["Say hello.\n\nARGUMENTS: the crew"]),
        ("/tide Brest", &["/.claude/skills/tide.", "Brest"]),
        ("/review main", &["The base is: main"]),
        ("/plan Sail", &["Plan mode is on"]),
    ];
    for (prompt, expected) in cases {
        has(&run(&bed, prompt).requests[0].conversation(), expected);
    }
    bed.write(".agents/commands/review.md", "Our own review.");
    has(&run(&bed, "/review").requests[0].conversation(), &["Our own review."]);
}
