preset: rlm
script:
  replies:
    - {expect_in_request: ["`ipython` is your only tool", ToolCallError], say: Done.}
