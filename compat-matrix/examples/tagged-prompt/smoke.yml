# The check disables the bundled `prompt` row by itself, since both provide the same service.
config:
  persona: You count herons.
files:
  AGENTS.md: Herons are counted at dawn.
script:
  replies:
    - expect_in_request: ["<persona>", You count herons., Herons are counted at dawn.]
      say: Ready.
expect:
  answer: Ready.
