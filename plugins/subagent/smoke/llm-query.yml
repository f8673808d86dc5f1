preset: standard
script:
  replies:
    - calls: [{name: llm_query, arguments: {prompt: [The capital of France?, The capital of Peru?]}}]
    - {expect: '["Paris","Lima"]', say: Done.}
  query:
    - {when: Peru, say: Lima}
    - {when: France, say: Paris}
