version: 1
keys:
  deepseek: sample-key
