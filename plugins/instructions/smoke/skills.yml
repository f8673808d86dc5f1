files:
  .agents/skills/tea/SKILL.md: |
    ---
    name: tea
    description: Brews green tea.
    ---
    Steep it for two minutes.
prompt: Make a drink.
script:
  replies:
    - expect: Brews green tea.
      calls: [{name: skill, arguments: {name: tea}}]
    - {expect: Steep it for two minutes., say: It is ready.}
expect: {answer: It is ready.}
