name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      CARGO_INCREMENTAL: "0"
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          # The matrix builds a second core from an earlier commit.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: sudo apt-get install --yes tmux
      # The sandbox's private view of the files needs user namespaces.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', 'compat-matrix/matrix.yml') }}
      - run: cargo xtask lint
      - run: cargo xtask test
      - run: cargo xtask compat --strict --github
      - run: cargo xtask dist --core-crates
      - name: Show the matrix
        if: always() && hashFiles('target/compat/report/matrix.md') != ''
        run: cat target/compat/report/{,dsh/}matrix.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: matrix
          path: target/compat/report
          if-no-files-found: ignore

  # Most other tests look at /proc, or at the private view.
  macos:
    runs-on: macos-15
    timeout-minutes: 45
    env:
      CARGO_INCREMENTAL: "0"
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: cargo clippy --workspace --all-targets -- --deny warnings
      - run: cargo test --package dashr --test e2e -- sandbox::macos
      - run: cargo run -- demo
