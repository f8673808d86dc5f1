preset: rlm
prompt: What can you call?
script:
  replies:
    - expect_in_request: ["# Tool Catalog", "file_glob(pattern"]
      say: Much.
expect:
  answer: Much.
