name: community
description: The kernel, with the curated dsh plugins; `dashr preset install community` fetches them
extends: rlm
plugins:
  - id: dsh-tool-fs-search
    config:
      sampleOverCapGlobResults: false
      sidecar: {prefix: dsh_}
  - id: dsh-tool-str-replace-editor
