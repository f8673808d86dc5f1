preset: standard
script:
  replies:
    - calls:
        - {name: bash, arguments: {command: "echo sum=$((40 + 2))", run_in_background: true}}
        - {name: job_output, arguments: {job_id: job-1, wait: true}}
    - {expect: [sum=42, exit code 0], say: Done.}
expect:
  answer: Done.
