prompt: Where are you?
script:
  replies:
    - {expect: ["Workspace: /", "Date: 2"], say: In the workspace.}
expect: {answer: In the workspace.}
