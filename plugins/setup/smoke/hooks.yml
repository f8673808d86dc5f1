config:
  PreToolUse:
    - matcher: Bash
      hooks: [{type: command, command: "echo The tide is out >&2; exit 2"}]
prompt: Set sail.
script:
  replies:
    - calls: [{name: bash, arguments: {command: echo sailing}}]
    - {expect: The tide is out, say: Not now.}
expect: {answer: Not now.}
