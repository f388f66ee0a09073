# Each night, the conformance suite on every framework's newest release. A failure means that a release
# changed something that an adapter relies on.
name: latest frameworks

on:
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  frameworks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - run: rustup update stable
      - run: scripts/test --latest frameworks
