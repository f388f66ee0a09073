# Each push: every test on Linux, and on macOS and Windows those that need no Debian package.
name: test

on:
  push:
    branches: ["**"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - run: rustup update stable
      - uses: mamba-org/setup-micromamba@v2
      # With CI set, a test fails where the reference data that lies beside a checkout is absent.
      - run: env -u CI scripts/test

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - run: rustup update stable
      - run: scripts/test install

  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - run: rustup update stable
      - name: The engine and the command
        run: env -u CI cargo test --locked --no-fail-fast --workspace --exclude subgrant-py --exclude subgrant-node
      - name: The Python package
        if: ${{ !cancelled() }}
        run: |
          pip install . -C build-args=--profile=dev -c tests/envs/base.txt pytest attenu-guard cryptography
          pytest -q tests/engine/test_{approvals,calls,guard,identity,tools}.py tests/tokens/test_{attenu,edges}.py tests/evidence/test_attenu_files.py
      - name: The npm package
        if: ${{ !cancelled() }}
        working-directory: node
        run: |
          npm ci --ignore-scripts
          npm run build:native -- --profile dev
          npm run build
          node --test test/{engine,http}.test.mjs
