prompt: Remember the port.
script:
  replies:
    - calls: [{name: memory_add, arguments: {content: The staging port is 8443.}}]
    - expect: Newest memories
      calls: [{name: memory_search, arguments: {query: staging}}]
    - {expect: "8443", say: Remembered.}
expect: {answer: Remembered.}
