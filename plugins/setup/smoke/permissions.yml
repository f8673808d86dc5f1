config: {deny: ["Bash(touch:*)"]}
prompt: Leave a mark.
script:
  replies:
    - calls: [{name: bash, arguments: {command: true && touch mark}}]
    - {expect: denies this, say: I may not.}
expect: {answer: I may not.}
