//! Adding, checking and locking.

use dashr_testbed::{call, json};

use super::{bed, harbour, patiently, preset};
use crate::{has, lacks};

#[test]
fn a_package_is_hashed_locked_and_installed_elsewhere() {
    let bed = bed();
    let added = patiently(&bed, &["plugin", "add", &harbour(&bed)]).exits(0);
    let notes = ["outside the sandbox", "`webServer`", "`agent/request`", "`persona`"];
    has(&added.stdout, &notes);
    assert!(!bed.exists("script-ran"));
    has(&bed.read(bed.home.join("dashr.lock")), &["harbour", "1.0.0", "sha512-"]);
    let checked = bed.dashr(&["plugin", "check", "harbour"]).exits(0).stdout;
    has(&checked, &[&notes[..], &["unmount, mount again"]].concat());

    let flags = preset(&bed, "minimal", "harbour", json!({}));
    bed.dashr(&["preset", "lock", flags[1]]).exits(0);
    let lock = bed.read("mine.lock");
    has(&lock, &["npm:./harbour.tgz", "node_modules/@deepseek-ai/dsh-llm"]);
    lacks(&lock, &["://", "react", bed.root.to_str().unwrap()]);

    let stored =
        std::fs::read_dir(bed.home.join("plugins")).unwrap().next().unwrap().unwrap().path();
    bed.write(stored.join("node_modules/harbour/index.js"), "process.exit()");
    has(&bed.dashr(&["preset", "check", flags[1]]).exits(2).stderr, &["has changed"]);
    bed.dashr(&["plugin", "remove", "harbour"]).exits(0);
    assert!(!stored.exists());

    let other = super::bed();
    for file in ["mine.yml", "mine.lock", "harbour.tgz"] {
        other.write(file, std::fs::read(bed.work.join(file)).unwrap());
    }
    patiently(&other, &["preset", "install", flags[1]]).exits(0);
    let run =
        other.run([call("moor", json!({ "ship": "Belem" }))], &[flags[0], flags[1], "--locked"]);
    has(&run.results()[0], &["Brest"]);
    other.dashr(&["preset", "lock", flags[1]]).exits(0);
    assert_eq!(other.read("mine.lock"), lock);
    other.write("mine.lock", lock.replace("4.0.4", "4.0.2"));
    let drift = other.dashr(&["preset", "check", "--locked", flags[1]]).exits(2).stderr;
    has(&drift, &["`@deepseek-ai/cordis` of `harbour` is locked at 4.0.2"]);
}

#[test]
fn a_plugin_that_cannot_work_is_refused_with_the_reason() {
    let bed = bed();
    let listener = "export const apply = (ctx) => { ctx.on('agent/request', () => {}) }";
    let source = bed.pack("listener", json!({}), &[("index.js", listener)]);
    let said = patiently(&bed, &["plugin", "add", &source]).exits(2).stderr;
    has(&said, &["would load and do nothing", "`agent/request`, which the sidecar never sends"]);
    assert_eq!(std::fs::read_dir(bed.home.join("plugins")).into_iter().flatten().count(), 0);

    let needy = "export const inject = ['tools', 'fs', 'jobs']; export function apply() {}";
    let source = bed.pack("needy", json!({}), &[("index.js", needy)]);
    let verdict = &patiently(&bed, &["plugin", "check", "--json", &source]).exits(2).json()[0];
    assert_eq!(verdict["outcome"], "refused");
    assert_eq!(verdict["reason"], "it needs the service `jobs`, which the sidecar lacks");

    let repository = format!("git+file://{}", bed.work.display());
    let source = bed.pack("builder", json!({ "dependencies": { "keel": repository } }), &[]);
    has(&patiently(&bed, &["plugin", "add", &source]).exits(2).stderr, &["with scripts off"]);
}

#[test]
fn the_services_that_a_plugin_injects_are_installed_for_it() {
    let mut bed = bed();
    let plugin = "
        import { defineDomain } from '@deepseek-ai/dsh-storage-domain';
        import { z } from 'zod';
        export const inject =
            ['commands', 'credentials', 'settings', 'skills', 'storageDomain', 'systemPrompt', 'timer'];
        export async function apply(ctx) {
            const spec = { name: 'visits', version: 1, tables: { all: { valueSchema: z.number() } } };
            const table = (await ctx.storageDomain.open(defineDomain(spec))).table('all');
            await table.put(`v${table.size}`, 1);
            ctx.systemPrompt.section({ name: 'visits', order: 1, text: `Visit ${table.size}.` });
        }";
    let manifest = json!({ "peerDependencies": { "@deepseek-ai/dsh-storage-domain": "*" } });
    let source = bed.pack("visits", manifest, &[("index.js", plugin)]);
    patiently(&bed, &["plugin", "add", &source]).exits(0);
    let flags = preset(&bed, "minimal", "visits", json!({}));
    for visit in ["Visit 1.", "Visit 2."] {
        has(&bed.run([], &flags).steps()[0].system(), &[visit]);
    }
    assert!(bed.home.join("dsh/storages").is_dir());

    bed.env.insert("DASHR_NODE".into(), "no-such-node".into());
    has(&bed.dashr(&["prompt", flags[0], flags[1]]).exits(2).stderr, &["needs Node"]);
    bed.dashr(&["prompt", "--preset", "minimal"]).exits(0);
}
