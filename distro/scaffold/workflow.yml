# Tests the plugin, then loads one build of it in each of several DASHR cores.
#
# Set two repository variables: DASHR_GIT, the git URL of DASHR, and DASHR_REVISIONS, the commits
# to check against, separated by spaces.
name: check

on: [push, pull_request]

permissions:
  contents: read

jobs:
  cores:
    if: vars.DASHR_GIT != '' && vars.DASHR_REVISIONS != ''
    runs-on: ubuntu-latest
    env:
      DASHR_GIT: ${{ vars.DASHR_GIT }}
      DASHR_REVISIONS: ${{ vars.DASHR_REVISIONS }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default stable
      - id: cores
        uses: actions/cache@v4
        with:
          path: ~/cores
          key: cores ${{ vars.DASHR_GIT }} ${{ vars.DASHR_REVISIONS }}
      - name: Build the cores
        if: steps.cores.outputs.cache-hit != 'true'
        run: |
          for revision in $DASHR_REVISIONS; do
            cargo install --locked --git "$DASHR_GIT" --rev "$revision" --root ~/cores/"$revision" dashr
          done
      - name: Test the plugin, and check it in each
        run: |
          cores=(~/cores/*/bin/dashr)
          "${cores[0]}" plugin upgrade .
          cargo test
          "${cores[0]}" plugin check . "${cores[@]/#/--core=}"
