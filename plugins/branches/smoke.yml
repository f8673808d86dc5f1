preset: standard
script:
  replies:
    - calls: [{name: subagent, arguments: {prompt: Note the tide., isolate: true, run_in_background: false}}]
    - {expect: tide.txt, say: Noted.}
  agents:
    - when: Note the tide.
      replies:
        - calls: [{name: write, arguments: {file_path: tide.txt, content: low}}]
        - {say: It is low.}
expect:
  answer: Noted.
