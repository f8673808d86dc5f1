extends: rlm
