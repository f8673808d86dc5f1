files: {tide.txt: "high at noon\n"}
script:
  replies:
    - calls: [{name: read, arguments: {file_path: tide.txt}}]
    - {expect: high at noon, say: The tide is high at noon.}
expect:
  answer: high at noon
