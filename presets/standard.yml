name: standard
description: Every tool, called directly, and no Python
extends: minimal
plugins:
  - id: tools
    config:
      mask: []

  # Other agents.

  # The workbench.
