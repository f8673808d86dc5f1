preset: standard
files: {CHANGELOG.md: "## Unreleased\n"}
prompt: /changelog:entry the new flag
script:
  replies:
    - expect_in_request: Add an entry about the new flag
      calls: [{name: bash, arguments: {command: git tag v1}}]
    - expect: give that section its version first
      calls: [{name: skill_search, arguments: {query: changelog}}]
    - {expect: How to word an entry, say: Stopped.}
expect: {answer: Stopped.}
