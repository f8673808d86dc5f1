# Runs dsh's plugins on whatever release of dsh is newest, and the `community` preset as locked.
name: upstream

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest-dsh:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      CARGO_INCREMENTAL: "0"
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # The sandbox and each plugin's empty network need user namespaces.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Run the matrix on the newest release
        run: |
          newest=$(npm view @deepseek-ai/dsh version)
          cargo xtask compat npm: presets/community --without v0.1.0 --without v0.2.0 --github --strict --dsh "$newest"
      - name: Show the matrix
        if: always() && hashFiles('target/compat/report/matrix.md') != ''
        run: cat target/compat/report/{,dsh/}matrix.md >> "$GITHUB_STEP_SUMMARY"
