files:
  birds.py: |
    import math

    class Heron:
        def wade(self): ...
prompt: What does birds.py define?
script:
  replies:
    - calls: [{name: outline, arguments: {file_path: birds.py}}]
    - expect: ["class Heron:", "def wade"]
      calls: [{name: outline, arguments: {file_path: birds.csv}}]
    - expect: use grep
      say: A heron.
expect:
  answer: A heron.
