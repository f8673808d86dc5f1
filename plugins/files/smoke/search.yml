preset: standard
files: {src/birds.py: "gulls = 2\nherons = 7\n"}
script:
  replies:
    - calls: [{name: glob, arguments: {pattern: "**/*.py"}}]
    - expect: src/birds.py
      calls: [{name: grep, arguments: {pattern: her+ons}}]
    - {expect: "src/birds.py:2:herons = 7", say: Seven.}
expect:
  answer: Seven.
