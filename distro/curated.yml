# The curated index, which is the market `dashr`. Each entry is pinned to a commit that passed
# `dashr plugin check` in the launcher `core`, and `checked` says what else was tried.

# dsh's plugins. Those with a row in presets/community.yml are locked in community.lock.

a9i5k4-dsh-auto-memory:
  description: Memory in Markdown files, with a daily log that it keeps by itself; it speaks Chinese
  version: 0.1.29
  source: https://github.com/Aik358/dsh-auto-memory#2e5ce9cb760e81e7e662db75783c64bc598dfe8d
  checked: a note was saved and found again
  core: 0.1.0
  smoke:
    preset: minimal
    # A note would go in the person's own memory, which is in their home folder.
    script:
      replies:
        - calls: [{name: memory_recall, arguments: {query: slack-water-4471}}]
        - {expect: 记忆检索, say: Searched.}
    expect: {answer: Searched.}

dsh-free-search:
  description: Web search with no key, through DuckDuckGo, Bing or SearXNG
  version: 0.4.12
  source: https://github.com/DDDMUC/dsh-free-search#998fcebbebb7f08a972d3a9efb53a56cd6e1bcf5
  checked: a search, against a stand-in for SearXNG
  core: 0.1.0
  smoke:
    preset: minimal
    script:
      replies: [{expect_in_request: web_search_ddg, say: Offered.}]
    expect: {answer: Offered.}

dsh-plugin-writing-guard:
  description: Finds stock phrases and leftovers of revision in academic prose; it reports in Chinese
  version: 1.6.2
  source: https://github.com/xmutfyh/dsh-plugin-writing-guard#aa037036122d12e6bebf6e9052b16b0425f61a47
  checked: an audit of a paragraph
  core: 0.1.0
  smoke:
    preset: minimal
    script:
      replies:
        - calls:
            - name: writing_audit
              arguments: {text: "As requested by the reviewer, we revised this.", profile: manuscript}
        - {expect: VIOLATION, say: Audited.}
    expect: {answer: Audited.}

# Packs.

commit-commands:
  description: Slash commands that commit, push and open a pull request
  version: 0.0.0
  source: https://github.com/anthropics/claude-plugins-official#340e33aef211d95769d252324854497af871dafe:plugins/commit-commands
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

feature-dev:
  description: A command and three agents that explore, design and review a new feature
  version: 0.0.0
  source: https://github.com/anthropics/claude-plugins-official#340e33aef211d95769d252324854497af871dafe:plugins/feature-dev
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

frontend-design:
  description: A skill for the look of web pages
  version: 0.0.0
  source: https://github.com/anthropics/claude-plugins-official#340e33aef211d95769d252324854497af871dafe:plugins/frontend-design
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

pr-review-toolkit:
  description: Agents that each review one side of a change, such as its tests or its types
  version: 0.0.0
  source: https://github.com/anthropics/claude-plugins-official#340e33aef211d95769d252324854497af871dafe:plugins/pr-review-toolkit
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

differential-review:
  description: A security review of a diff, with its history
  version: 1.1.1
  source: https://github.com/trailofbits/skills#293fb74c3151cceda32a85a545fe8acd67f8f5c6:plugins/differential-review
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

property-based-testing:
  description: A skill for choosing and writing property tests
  version: 1.2.0
  source: https://github.com/trailofbits/skills#293fb74c3151cceda32a85a545fe8acd67f8f5c6:plugins/property-based-testing
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

sharp-edges:
  description: Finds interfaces and defaults that invite unsafe use
  version: 1.1.1
  source: https://github.com/trailofbits/skills#293fb74c3151cceda32a85a545fe8acd67f8f5c6:plugins/sharp-edges
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

python-development:
  description: Agents and skills for Python, Django and FastAPI
  version: 1.2.3
  source: https://github.com/wshobson/agents#367cb6a4a182cf7e9b0a17c9429f7411ddd9cf35:plugins/python-development
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

shell-scripting:
  description: Agents and skills for careful Bash and POSIX scripts
  version: 1.2.3
  source: https://github.com/wshobson/agents#367cb6a4a182cf7e9b0a17c9429f7411ddd9cf35:plugins/shell-scripting
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

systems-programming:
  description: Agents and skills for Rust, Go, C and C++
  version: 1.2.3
  source: https://github.com/wshobson/agents#367cb6a4a182cf7e9b0a17c9429f7411ddd9cf35:plugins/systems-programming
  checked: its parts load with no warning; it has no hook and no server
  core: 0.1.0

# What `community` had in 0.1.0. These are not listed, as they duplicate bundled tools.

dsh-tool-fs-search:
  version: 0.1.0-rc.8
  source: npm:@deepseek-ai/dsh-tool-fs-search@0.1.0-rc.8
  checked: a call of `grep`
  core: 0.1.0
  description: "dsh's own `glob` and `grep`: ripgrep, with paths in order of modification"
  smoke:
    preset: minimal
    config: {sampleOverCapGlobResults: false}
    files: {tides/east.txt: "low at six\nhigh at noon\n"}
    script:
      replies:
        - calls: [{name: grep, arguments: {pattern: "high at"}}]
        - {expect: high at noon, say: Found.}
    expect: {answer: Found.}

dsh-tool-str-replace-editor:
  version: 0.1.0-rc.8
  source: npm:@deepseek-ai/dsh-tool-str-replace-editor@0.1.0-rc.8
  checked: a call of `str_replace_editor`
  core: 0.1.0
  description: "`str_replace_editor`, the view, create, replace and insert tool that many models know"
  smoke:
    preset: minimal
    files: {tides.txt: "high at noon\n"}
    script:
      replies:
        - calls:
            - name: str_replace_editor
              arguments:
                {command: insert, path: /proc/self/cwd/tides.txt, insert_line: 0, new_str: low at six}
        - say: Edited.
    expect:
      files: {tides.txt: "low at six\nhigh at noon"}
