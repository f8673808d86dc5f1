preset: standard
script:
  replies:
    - calls:
        - name: workflow
          arguments:
            steps:
              - {id: count, prompt: Count the herons.}
              - {id: double, prompt: "Double {{count}}."}
    - {expect: '"double":"fourteen"', say: Done.}
  agents:
    - {when: Count the herons., replies: [{say: seven}]}
    - {when: Double seven., replies: [{say: fourteen}]}
