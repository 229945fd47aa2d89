# Builds a wheel and a binary for each system, and keeps them with the run. It publishes nothing.
name: Packages

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: "1.95"
          args: --release --locked --out wheels

      - name: Install it, and take the binary from it
        env:
          TARGET: ${{ matrix.target }}
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install wheels/*.whl
          "$RUNNER_TEMP/venv/bin/atlas-sandbox" --version
          tar -czf "atlas-sandbox-$TARGET.tar.gz" LICENSE-APACHE LICENSE-MIT -C "$RUNNER_TEMP/venv/bin" atlas-sandbox

      # The macOS runners have no container engine.
      - name: Run code, and probe the isolation
        if: runner.os == 'Linux'
        working-directory: ${{ runner.temp }}
        run: |
          venv/bin/python -c 'from atlas_sandbox import Sandbox; assert Sandbox().run("6 * 7").result == 42'
          venv/bin/atlas-sandbox check

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            wheels/*.whl
            atlas-sandbox-*.tar.gz
          if-no-files-found: error
