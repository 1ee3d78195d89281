# GitHub reads this file only at the root of a repository. If this folder lies deeper, move the file there, set
# defaults.run.working-directory, and put the folder before each `path` below.
name: whgfuzz

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  # A variable of your repository: what pip installs whgfuzz from, such as a git+https URL or a wheel's path.
  WHGFUZZ_SOURCE: ${{ vars.WHGFUZZ_SOURCE }}

jobs:
  gate:
    if: github.event_name == 'push' || github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - run: pip install "${WHGFUZZ_SOURCE:?set this repository variable}"
      - run: whgfuzz generate -o corpus
      - run: whgfuzz run corpus -- whgfuzz serve runtime:load
      - name: Replay the findings that you have committed
        if: hashFiles('findings/*.jsonl') != ''
        run: whgfuzz run findings -- env PYTHONDEVMODE=1 PYTHONWARNINGS=error::RuntimeWarning whgfuzz serve runtime:load --feedback

  nightly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    concurrency: whgfuzz-nightly
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - run: pip install "${WHGFUZZ_SOURCE:?set this repository variable}"
      # Each night goes on from the folder that the last one left.
      - uses: actions/cache/restore@v4
        with:
          path: fuzzed
          key: fuzzed-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: fuzzed-
      - run: whgfuzz fuzz -o fuzzed --time 3600 --html report.html -- env PYTHONDEVMODE=1 PYTHONWARNINGS=error::RuntimeWarning whgfuzz serve runtime:load --feedback
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: fuzzed
          key: fuzzed-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: whgfuzz-nightly
          path: |
            report.html
            fuzzed/findings
