name: standard
description: Every tool, called directly, and no Python
extends: minimal
plugins:
  - id: tools
    config:
      mask: []
  - id: bash
    config:
      jobs: true
  - id: search
  - id: images
  - id: recall

  # Other agents.
  - id: subagent
  - id: branches
  - id: agent-files
  - id: workflow
  - id: llm-query

  # The workbench.
  - id: harness
  - id: skills
  - id: planning
  - id: web
  - id: mcp-servers
