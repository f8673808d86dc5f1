# What `cargo xtask compat` runs: each row in the working tree and in each of these cores.
version: 1

# One for each release. None is ever moved or removed.
cores:
  - name: v0.1.0
    revision: "7f83be194d832cdc19f23b6453b9947a21abe5de"
  - name: v0.2.0
    revision: "e31815ae155c14ce0d0719406c91c59370421436"

rows:
  # Every bundled plugin again, from a library. It is first because it takes longest.
  - library: dashr-library
    incompatible: {v0.1.0: its plugins need the service `credentials`}

  - {preset: community, github: true}
  - preset: guarded
  - preset: hybrid
  - preset: minimal
  - preset: rlm
  - preset: standard

  - plugin: agent-files
  - plugin: agent-loop
  - plugin: bash
  - plugin: branches
  - plugin: budget
  - plugin: checkpoints
  - plugin: commands
  - plugin: compaction
  - plugin: control-prompt
  - plugin: credentials
  - plugin: environment
  - plugin: files
  - plugin: fs
  - plugin: harness
  - plugin: hooks
  - plugin: images
  - plugin: instructions
  - plugin: ipython
  - plugin: jupyter
  - plugin: llm
  - plugin: llm-query
  - plugin: markdown-commands
  - plugin: mcp
  - plugin: mcp-servers
  - plugin: output-schema
  - plugin: pack
  - plugin: permissions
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
  - plugin: shell-commands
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

  - {folder: packs/changelog, incompatible: {v0.1.0: it has no packs}}
  - {folder: python/no-secrets, incompatible: {v0.1.0: it has no Python plugins}}

  # These show that a cell can go red, and for the right reason.
  - {crate: fixtures/crashing, expect: fail, reason: "mount: the launcher died"}
  - {crate: fixtures/leaky, expect: fail, reason: "unmount: it left behind the process `sleep`"}
  - {crate: fixtures/panicky, expect: fail, reason: the heron is missing}
  - {crate: fixtures/newer-protocol, expect: refused, reason: it needs a newer core}
  - {crate: fixtures/newer-service, expect: refused, reason: "`tide-tables`, which this core lacks"}
  - {crate: fixtures/wrong-abi, expect: refused, reason: it was built for another ABI}

# Published dsh plugins, each in the working tree's sidecar on each of these releases of dsh. One
# of dsh's own with no version is taken from that release.
dsh:
  releases: [0.1.0-rc.6, 0.1.0-rc.8, 0.1.5-rc.2]
  rows:
    - npm: "@deepseek-ai/dsh-time-context"
    - npm: "@deepseek-ai/dsh-tool-bash"
    - npm: "@deepseek-ai/dsh-tool-fs"
    - npm: "@deepseek-ai/dsh-tool-fs-search@0.1.0-rc.8"
    - npm: "@deepseek-ai/dsh-tool-str-replace-editor@0.1.0-rc.8"
    - npm: "@deepseek-ai/dsh-tool-todo"
    - npm: "@deepseek-ai/dsh-tool-web"
    - npm: dsh-mnemon@0.5.13
      incompatible: {0.1.0-rc.6: its `commands` comes from a later release}
    - {npm: "@deepseek-ai/dsh-repeat-tool-reminder", expect: refused, reason: "`tools/post-execute`"}
    - {npm: "@deepseek-ai/dsh-tool-call-timeout-policy", expect: refused, reason: do nothing}
    - {npm: dsh-mnemon-strategy-auto-capture@0.5.4, expect: refused, reason: "`mnemonMemory`"}
