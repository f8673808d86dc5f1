home: {AGENTS.md: Answer in one line.}
files:
  AGENTS.md: Count birds by kind.
  marsh/AGENTS.md: Herons count double.
  marsh/tally.txt: seven herons
prompt: Count the herons.
script:
  replies:
    - expect: [Answer in one line., Count birds by kind.]
      calls: [{name: read, arguments: {file_path: marsh/tally.txt}}]
    - {expect: Herons count double., say: Fourteen.}
expect: {answer: Fourteen.}
