name: hybrid
description: The kernel, with four tools also called directly, for long payloads and weaker models
extends: rlm
plugins:
  - id: rlm-mode
    config:
      also_on_wire: [read, write, edit, bash]
