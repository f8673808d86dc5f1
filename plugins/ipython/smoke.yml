preset: rlm
prompt: Multiply.
script:
  replies:
    - cell: product = 6 * 7
    - cell: print(f"product={product}")
    - expect: product=42
      say: Multiplied.
expect:
  answer: Multiplied.
