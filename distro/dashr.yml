# What the distribution's own lockfile is made from. After a change of version, plugin or Python
# package, run `dashr preset lock distro/dashr.yml`.
description: Every bundled plugin
extends: hybrid
plugins:
  - id: mcp
    config:
      command: any-server
  - id: output-schema
    config:
      schema: {type: object}
  - id: remote
    isolate: [kernels]
    plugins:
      - id: jupyter
        config:
          url: https://any-server.invalid
  - id: pack
    config: {name: any, root: .}
