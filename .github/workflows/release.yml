# A tag vX.Y.Z builds every package on its own platform, runs it there, and publishes.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch: # builds, and publishes nothing

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - name: The tag is the version of every package
        if: github.event_name == 'push'
        run: |
          grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          test "$(node -p 'require("./node/package.json").version')" = "${GITHUB_REF_NAME#v}"
      - run: rustup update stable
      - uses: mamba-org/setup-micromamba@v2
      # With CI set, a test fails where the reference data that lies beside a checkout is absent.
      - run: env -u CI scripts/test

  build:
    strategy:
      matrix:
        # The oldest Linux on offer, since a binary needs the glibc that built it.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - run: rustup update stable
      - name: The wheel
        run: pipx run 'cibuildwheel>=3,<4' --output-dir out/python
      - name: The command
        run: |
          cargo run --release --locked -- demo --audit-path demo.jsonl
          cargo run --release --locked -- verify demo.jsonl
          mkdir -p out/command
          program=subgrant${{ runner.os == 'Windows' && '.exe' || '' }}
          tar -czf "out/command/subgrant-$(rustc --print host-tuple).tar.gz" LICENSE-* -C target/release "$program"
      - name: The Node addon
        working-directory: node
        run: |
          npm ci --ignore-scripts
          npm run build:native
          npm run build
          node -e 'require("./dist/index.js")'
          cp -r native ../out/
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.os }}", path: out }

  publish:
    if: github.event_name == 'push'
    needs: [test, build]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - run: rustup update stable
      - uses: actions/download-artifact@v4
        with: { path: dist, merge-multiple: true }
      # No registry takes a version back, so all is packed before anything is published.
      - run: cargo publish --locked --workspace --dry-run
      - run: pipx run build --sdist --outdir dist/python
      - name: Pack the npm package, with every platform's addon
        working-directory: node
        run: |
          cp -r ../dist/native .
          npm ci --ignore-scripts
          npm run build
          # Trusted publishing refuses a package that does not name the repository which built it.
          npm pkg set repository.type=git repository.directory=node "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          npm pack --pack-destination ../dist
          git checkout package.json
      - run: npm publish ./dist/subgrant-*.tgz
      - uses: pypa/gh-action-pypi-publish@release/v1
        with: { packages-dir: dist/python }
      - run: cargo publish --locked --workspace --no-verify
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/command/*
        env:
          GH_TOKEN: ${{ github.token }}
