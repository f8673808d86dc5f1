flags: [--sandbox, read-only]
files: {kept.txt: as it was}
script:
  replies:
    - calls: [{name: bash, arguments: {command: echo changed > kept.txt}}]
    - expect: "The sandbox may be the cause: read-only"
      calls: [{name: write, arguments: {file_path: kept.txt, content: changed}}]
    - {expect: the sandbox is read-only, say: Refused.}
expect:
  files: {kept.txt: as it was}
