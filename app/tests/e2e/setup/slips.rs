//! A slip in a settings file gives what was meant, or a message that names it.

use dashr_testbed::json;

use super::{TRUSTED, bash, flat, project_settings, taken, write};
use crate::{bed, has};

#[test]
fn what_can_mean_only_one_thing_is_read_as_that() {
    let bed = bed();
    let args = json!(["-c", "echo $0 >> ran", 8080]);
    let hooks = json!([{ "matcher": ["Write", "Edit"], "command": "sh", "args": args }]);
    let deny = ["Bash(touch\u{a0}no:*)"];
    let mut settings = json!({ "permissions": { "deny": deny }, "hooks": { "PreToolUse": hooks } });
    project_settings(&bed, settings.clone());
    let results =
        flat(&bed, [bash("touch no"), bash("true"), write("a", "")], &[TRUSTED]).results();
    has(&results[0], &["DENIED"]);
    assert_eq!(taken(&bed, "ran"), ["8080"]);

    settings["disableAllHooks"] = "True".into();
    project_settings(&bed, settings);
    flat(&bed, [write("b", "")], &[TRUSTED]);
    assert!(bed.exists("b") && !bed.exists("ran"));
}

#[test]
fn what_is_passed_over_is_named() {
    let settings = ".claude/settings.json";
    let cases = [
        (settings, r#"{"permissions": {"Deny": []}, "deny": []}"#, "`deny`, `permissions.Deny`"),
        (settings, r#"{"permissions": ["Bash"], "Hooks": {}}"#, "`permissions`, `Hooks`"),
        (settings, r#"{"hooks": [{"command": "true"}]}"#, "`hooks`, which is no object"),
        (settings, r#"{"permissions": {"deny": [{"tool": "Bash"}]}}"#, "names no tool"),
        (settings, r#"{"hooks": {},}"#, "trailing comma at line 1"),
        (".mcp.json", r#"{"mcpServers": [{"command": "a"}]}"#, "`mcpServers` is no object"),
    ];
    for (file, content, expected) in cases {
        let bed = bed();
        bed.write(file, content);
        has(&flat(&bed, [], &[TRUSTED]).stderr, &[expected]);
    }
}
