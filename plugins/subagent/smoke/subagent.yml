preset: standard
script:
  replies:
    - calls: [{name: subagent, arguments: {prompt: Count the herons., run_in_background: false}}]
    - {expect: Seven herons, say: Seven.}
  agents:
    - when: Count the herons.
      replies: [{say: Seven herons.}]
expect:
  answer: Seven.
