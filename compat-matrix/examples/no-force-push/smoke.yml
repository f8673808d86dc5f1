prompt: Publish the branch.
script:
  replies:
    - calls: [{name: bash, arguments: {command: git push --force, description: Push}}]
    - expect: force-pushes are not allowed
      calls: [{name: bash, arguments: {command: echo allowed > other.txt, description: Write}}]
    - say: I did not push.
expect:
  answer: I did not push.
  files: {other.txt: allowed}
