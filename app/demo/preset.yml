# A short tail, so that one small session is enough to show compaction and recall.
extends: rlm
plugins:
  - id: compaction
    config:
      retain_tokens: 100
