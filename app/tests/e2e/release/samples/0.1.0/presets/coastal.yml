name: coastal
extends: rlm
plugins:
  - id: compaction
    config:
      retain_tokens: 100
