name: community
description: The kernel, with dsh's curated memory and web search; `dashr preset install community` fetches them
extends: rlm
plugins:
  - id: a9i5k4-dsh-auto-memory
  - id: dsh-free-search
    config:
      provider: ddg
      lang: en
      bingMarket: en-US
