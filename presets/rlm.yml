name: rlm
description: One tool, a persistent IPython kernel, in which every other is a function
extends: standard
plugins:
  - id: ipython
  - id: rlm-mode
  - id: control-prompt
  - id: tool-catalog
