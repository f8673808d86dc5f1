preset: rlm
files: {herd.txt: "seven herons\n"}
prompt: Read the file.
script:
  replies:
    - calls: [{name: read, arguments: {file_path: herd.txt}}]
    - expect: await read(file_path="herd.txt")
      cell: (await read("herd.txt"))["text"].upper()
    - expect: SEVEN HERONS
      say: Seven.
expect:
  answer: Seven.
  events: [tool/nested]
