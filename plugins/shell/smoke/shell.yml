script:
  replies:
    - calls: [{name: bash, arguments: {command: "echo sum=$((40 + 2)) | tee sum.txt; exit 3"}}]
    - {expect: [sum=42, exit code 3], say: Done.}
expect:
  files: {sum.txt: sum=42}
