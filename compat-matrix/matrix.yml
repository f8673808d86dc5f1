# What `cargo xtask compat` runs: each row in the working tree and in each of these cores.
version: 1

cores:
  # `cargo xtask compat --pin HEAD` moves it.
  - name: pinned
    revision: "1012e39ce5f94ab9beb01ac906aae5f373d4559a"

rows:
  - preset: hybrid
  - preset: minimal
  - preset: rlm
  - preset: standard

  - plugin: agent-loop
  - plugin: bash
  - plugin: budget
  - plugin: checkpoints
  - plugin: commands
  - plugin: compaction
  - plugin: control-prompt
  - plugin: environment
  - plugin: files
  - plugin: fs
  - plugin: harness
  - plugin: images
  - plugin: instructions
  - plugin: ipython
  - plugin: llm
  - plugin: llm-query
  - plugin: mcp
  - plugin: planning
  - plugin: prompt
  - plugin: providers
  - plugin: recall
  - plugin: repeat-guard
  - plugin: retry
  - plugin: rlm-mode
  - plugin: sandbox
  - plugin: search
  - plugin: session
  - plugin: shell
  - plugin: skills
  - plugin: subagent
  - plugin: tool-catalog
  - plugin: tools
  - plugin: web
  - plugin: workflow

  - crate: examples/no-force-push
  - crate: examples/outline
  - crate: examples/tagged-prompt
  - crate: fixtures/echo
  - crate: fixtures/showcase

  # These show that a cell can go red, and for the right reason.
  - {crate: fixtures/crashing, expect: fail, reason: "mount: the launcher died"}
  - {crate: fixtures/leaky, expect: fail, reason: "unmount: it left behind the process `sleep`"}
  - {crate: fixtures/panicky, expect: fail, reason: the heron is missing}
  - {crate: fixtures/newer-protocol, expect: refused, reason: it needs a newer core}
  - {crate: fixtures/newer-service, expect: refused, reason: "`tide-tables`, which this core lacks"}
  - {crate: fixtures/wrong-abi, expect: refused, reason: it was built for another ABI}
