config: {max_files: 1}
files: {a.txt: one, b.txt: two}
script:
  replies:
    - calls: [{name: read, arguments: {file_path: a.txt}}]
    - say: Done.
expect:
  output: [checkpoints.max_files]
