prompt: Paint the fence.
script:
  replies:
    - calls:
        - {name: create_goal, arguments: {objective: Paint the fence}}
        - {name: todo_write, arguments: {todos: [{content: Buy paint, status: pending}]}}
    - say: Half is painted.
    - expect: Round 1 of
      calls: [{name: update_goal, arguments: {action: complete}}]
    - say: All is painted.
expect:
  answer: All is painted.
  events: [todo/write, goal/change]
