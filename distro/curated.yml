# The curated dsh plugins, which `dashr plugin list --available` shows. Each is pinned in
# community.lock and has a row in presets/community.yml. Its scenario must make a real call.

dsh-tool-fs-search:
  version: 0.1.0-rc.8
  source: npm:@deepseek-ai/dsh-tool-fs-search@0.1.0-rc.8
  checked: a call of `grep`
  core: 0.1.0
  description: "dsh's own `glob` and `grep`: ripgrep, with paths in order of modification"
  smoke:
    preset: minimal
    config: {sampleOverCapGlobResults: false}
    files: {tides/east.txt: "low at six\nhigh at noon\n"}
    script:
      replies:
        - calls: [{name: grep, arguments: {pattern: "high at"}}]
        - {expect: high at noon, say: Found.}
    expect: {answer: Found.}

dsh-tool-str-replace-editor:
  version: 0.1.0-rc.8
  source: npm:@deepseek-ai/dsh-tool-str-replace-editor@0.1.0-rc.8
  checked: a call of `str_replace_editor`
  core: 0.1.0
  description: "`str_replace_editor`, the view, create, replace and insert tool that many models know"
  smoke:
    preset: minimal
    files: {tides.txt: "high at noon\n"}
    script:
      replies:
        - calls:
            - name: str_replace_editor
              arguments:
                {command: insert, path: /proc/self/cwd/tides.txt, insert_line: 0, new_str: low at six}
        - say: Edited.
    expect:
      files: {tides.txt: "low at six\nhigh at noon"}
