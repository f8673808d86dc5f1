use dashr_preset::Setting;
use dashr_sdk::Code;

use crate::World;

#[test]
fn a_mistake_comes_with_its_file_line_snippet_and_remedy() {
    let config = |line: &str| format!("plugins:\n- id: plain\n  config:\n    {line} # here");
    let rows = |lines: &str| format!("extends: base\nplugins:\n{lines}");
    let cases = [
        ("extends: base\nDescriptoin: mine # here".into(), "did you mean `description`?"),
        ("extends: bsae # here".into(), "did you mean `base`?"),
        ("extends: ./mien.yml # here".into(), "did you mean `mine.yml`?"),
        ("extends: ./mine.yml # here".into(), "`extends` forms a cycle"),
        ("name: idle # here".into(), "needs `extends` or `plugins`"),
        ("extends: base\nextends: base # here".into(), "duplicate"),
        (rows("- bell # here"), "write `- id: bell`"),
        (rows("- plugin: bell # here"), "needs an `id`"),
        (rows("- id: mine\n  plugin: plian # here"), "did you mean `plain`?"),
        (rows("- id: wacther # here\n  disabled: true"), "did you mean `watcher`?"),
        (rows("- id: bell\n- id: lab\n  plugins:\n  - id: bell # here"), "already used at"),
        (rows("- id: bell\n  disabled: yes # here"), "must be `true` or `false`"),
        (rows("- id: bell\n  disabled: !!js process.env.X # here"), "unsupported tag `!!js`"),
        (rows("- id: lab\n  isolate: [clokc] # here"), "did you mean `clock`?"),
        (rows("- id: clock # here\n  plugins: []"), "give this group another id"),
        (rows("- id: listener # here"), "add a row for the plugin `bell`"),
        (rows("- id: clock\n  disabled: true # here"), "`watcher` needs the service `clock`"),
        (rows("- id: two\n  plugin: clock # here"), "and so does `clock`"),
        (rows("- id: ouroboros # here"), "wait for one another"),
        (
            rows("- id: lab\n  isolate: [bell]\n  plugins:\n  - id: listener # here\n- id: bell"),
            "`lab` isolates",
        ),
        (config("sise: 1"), "did you mean `size`?"),
        (config("size: plenty"), "`plain.size` must be a whole number"),
        (config("size: 11"), "must be at most 10"),
        (config("label: 1.10"), "put it in quotes"),
        (config("mood: Restles"), "did you mean `restless`?"),
        (
            config("limits: {uper: 1}"),
            "`plain.limits` has no config key `uper`; did you mean `upper`?",
        ),
        (config("size: ${SIZ}"), "`SIZ` is not set (the nearest that is set is `SIZE`)"),
        (config("size: ${TOKEN}"), "must be a whole number"),
        (config("label: ${SIZE"), "never closed"),
        (config("env: {A: ${TOKEN}}"), "put a variable in quotes"),
        ("extends: base\nname:\u{a0}mine # here".into(), "no-break space in line 2"),
    ];
    for (text, remedy) in cases {
        let error = World::new().rows(&text).unwrap_err();
        let (index, line) =
            text.lines().enumerate().find(|(_, line)| line.ends_with("# here")).unwrap();
        for part in [&format!("mine.yml:{}:", index + 1), line, remedy] {
            assert!(error.message.contains(part), "{part:?} is missing from:\n{error}");
        }
        assert!(error.code == Code::Config && !error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let cases: [(Vec<u8>, _); 7] = [
        (format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>()).into(), "past the limit"),
        (
            format!("a: &a [{}]\nb: [{}]", "x,".repeat(2000), "*a,".repeat(2000)).into(),
            "past the limit",
        ),
        (
            format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(90)).into(),
            "past the limit",
        ),
        (format!("plugins: {}{}", "[".repeat(70), "]".repeat(70)).into(), "64 levels"),
        (format!("extends: base\n#{}", " ".repeat(1 << 20)).into(), "1 MiB"),
        (b"extends: base\nname: Caf\xe9".into(), "line 2 is not UTF-8"),
        (Vec::new(), "needs `extends` or `plugins`"),
    ];
    for (bytes, expected) in cases {
        let error = World::new().rows(bytes).unwrap_err();
        assert!(
            error.message.contains(expected) && error.message.len() < 1000,
            "{expected}: {error}"
        );
    }
}

#[test]
fn groups_cannot_be_put_inside_each_other() {
    let world = World::new();
    world.write("first.yml", "plugins: [{id: a, plugins: [{id: b, plugins: []}]}]");
    let error =
        world.rows("extends: first.yml\nplugins: [{id: b, plugins: [{id: a}]}]").unwrap_err();
    assert!(error.message.contains("contain one another"), "{error}");
}

#[test]
fn a_bad_setting_names_its_flag() {
    let world = World::new();
    let cases = [
        ("clock", "write it as ROW.KEY=VALUE"),
        (
            "clokc.size=1",
            "--set clokc.size: the preset `mine` has no row `clokc`; did you mean `clock`?",
        ),
        ("watcher.size=1", "the row `watcher` is disabled at"),
        (
            "clock.limits.upper=many",
            "--set clock.limits.upper: `clock.limits.upper` must be a whole",
        ),
        ("clock.la\x1bbel=1", "no config key `la␛bel`"),
    ];
    for (text, expected) in cases {
        let mut preset =
            world.load("extends: base\nplugins: [{id: watcher, disabled: true}]").unwrap();
        let set = Setting::parse(text).and_then(|it| preset.set(&it, &world.variables));
        let error =
            set.and_then(|()| preset.resolve(&world.catalog, &world.variables)).unwrap_err();
        assert!(error.message.contains(expected), "{error}");
    }
}

#[test]
fn no_damage_to_a_file_makes_a_panic() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(38));
    let text = "extends: base\nplugins:\n- id: lab\n  isolate: [bell]\n  plugins:\n  - &a {id: bell, config: {label: 'é${SIZE}', env: {A: b}}}\n";
    for _ in 0..1500 {
        let mut damaged: Vec<char> = text.chars().collect();
        for _ in 0..3 {
            let place = random.usize(..damaged.len());
            damaged[place] = random
                .choice("{}[]:,-&*!$'\"#?|\n\r\t é\u{feff}\u{2028}".chars().collect::<Vec<_>>())
                .unwrap();
        }
        if let Err(error) = world.rows(String::from_iter(damaged)) {
            assert!(error.message.contains("mine.yml"), "{error}");
        }
    }
}
