config: {first_delay_ms: 1}
script:
  replies:
    - error: {code: TRANSIENT, message: The server is busy.}
    - say: The second attempt worked.
expect:
  answer: second attempt
  events: [llm/retry]
