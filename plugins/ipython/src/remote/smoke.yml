# A scenario cannot start a Jupyter Server, so this shows only that the row stands in for `ipython`
# and stops a run that can have no kernel. Nothing is contacted.
preset: rlm
config: {url: "https://127.0.0.1:0", ca_file: authority.pem}
files:
  authority.pem: not a certificate
expect:
  status: failed
  output: [authority.pem holds no certificate]
