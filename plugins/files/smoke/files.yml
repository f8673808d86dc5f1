files: {tide.txt: "high at noon\n"}
script:
  replies:
    - calls: [{name: read, arguments: {file_path: tide.txt}}]
    - expect: high at noon
      calls:
        - {name: edit, arguments: {file_path: tide.txt, old_string: noon, new_string: dusk}}
        - {name: write, arguments: {file_path: notes/new.txt, content: checked}}
    - {expect: "tide.txt, at line 1", say: Changed.}
expect:
  files: {tide.txt: high at dusk, notes/new.txt: checked}
