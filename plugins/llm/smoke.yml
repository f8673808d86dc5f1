script:
  replies:
    - say: The reply went through the router.
expect:
  answer: went through the router
