preset: standard
files: {log.txt: "The lamp was lit at dusk, and the keeper counted seven herons on the east pier.\n"}
script:
  replies:
    - calls: [{name: read, arguments: {file_path: log.txt}}]
    - say: >-
        I have read the log. It holds one line, about the lamp and about the herons that the keeper
        counted, and nothing else in it bears on the task, so the details can go.
      calls: [{name: read, arguments: {file_path: log.txt}}]
    - calls: [{name: compact, arguments: {instructions: Keep the bird counts.}}]
    - {expect_in_request: Seven birds were counted., say: Seven.}
  compaction:
    - {when: Keep the bird counts., say: Seven birds were counted.}
expect:
  answer: Seven.
  events: [compaction/summary]
