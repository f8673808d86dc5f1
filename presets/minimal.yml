name: minimal
description: Four flat tools (read, write, edit and bash), and no Python
plugins:
  # The loop, and what it works with.
  - id: agent-loop
  - id: session
  - id: prompt
  - id: commands
  - id: tools
    config:
      mask: [compact]
  - id: budget
  - id: repeat-guard

  # Models.
  - id: credentials
  - id: llm
  - id: providers
  - id: retry
  - id: compaction

  # The workspace.
  - id: environment
  - id: instructions
  - id: markdown-commands
  - id: permissions
  - id: hooks
  - id: sandbox
  - id: checkpoints
  - id: fs
  - id: files
  - id: shell
  - id: shell-commands
  - id: bash
    config:
      jobs: false
