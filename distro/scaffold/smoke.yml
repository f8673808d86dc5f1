# `dashr plugin check .` runs this through the real launcher. Only the model is scripted.
config:
  greeting: Ahoy
prompt: Greet Ada.
script:
  replies:
    - expect_in_request: When asked to greet someone
      calls: [{name: greet, arguments: {name: Ada}}]
    - expect: Ahoy, Ada!
      say: Greeted.
expect:
  answer: Greeted.
