preset: standard
files: {log.txt: "The keeper counted 4817 herons on the east pier.\n"}
script:
  replies:
    - calls: [{name: read, arguments: {file_path: log.txt}}]
    - say: >-
        I have read the log. It holds one line, about the birds that the keeper counted on a pier,
        and nothing else in it bears on the task, so the details can go now. Should I need them
        after all, they will be in the archive, from which I can fetch them word for word.
      calls: [{name: compact}]
    - expect_in_request: ctx-1
      calls: [{name: recall, arguments: {tag: ctx-1, query: heron}}]
    - {expect: 4817 herons, say: There were 4817.}
  compaction:
    - say: The log was read.
expect:
  answer: "4817"
  events: [recall/tag]
