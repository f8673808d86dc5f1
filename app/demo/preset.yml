# A short tail, so that one small session is enough to show compaction and recall.
extends: rlm
plugins:
  - id: compaction
    config:
      retain_tokens: 100
  # The replies are fixed, so nothing of the user's may change what they meet.
  - id: hooks
    config: {settings: false}
  - id: permissions
    config: {settings: false}
