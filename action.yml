name: DASHR
description: Has DASHR do a task in the checkout, or review a change

inputs:
  model:
    description: The model, as PROVIDER/MODEL. Give its key in `env`
    required: true
  task:
    description: What to do. Without it, the checkout is reviewed and nothing is written
    default: ""
  base:
    description: What a review compares the checkout with
    default: ${{ github.event.pull_request.base.sha }}
  flags:
    description: More flags of `dashr run`, split at spaces
    default: ""
  wheel:
    description: The path or URL of a wheel. Without it DASHR is built, which takes minutes
    default: ""

outputs:
  answer:
    description: The path of a Markdown file with the answer
    value: ${{ steps.run.outputs.answer }}

runs:
  using: composite
  steps:
    - shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
      run: |
        if [ -n "$WHEEL" ]; then
          python3 -m venv "$RUNNER_TEMP/dashr" && "$RUNNER_TEMP/dashr/bin/pip" install --quiet "$WHEEL"
        else
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --path "$GITHUB_ACTION_PATH/app" --root "$RUNNER_TEMP/dashr"
        fi
    # Inputs go through the environment, as a pull request's title may be among them.
    - id: run
      shell: bash
      env:
        MODEL: ${{ inputs.model }}
        TASK: ${{ inputs.task }}
        BASE: ${{ inputs.base }}
        FLAGS: ${{ inputs.flags }}
      run: |
        read -ra flags <<< "$FLAGS"
        if [ -z "$TASK" ]; then
          TASK="/review $BASE"
          flags+=(--sandbox read-only)
        fi
        answer=$(mktemp "$RUNNER_TEMP/answer-XXXXXX.md")
        "$RUNNER_TEMP/dashr/bin/dashr" run --quiet --model "$MODEL" "${flags[@]}" -- "$TASK" < /dev/null > "$answer"
        cat "$answer" >> "$GITHUB_STEP_SUMMARY"
        echo "answer=$answer" >> "$GITHUB_OUTPUT"
