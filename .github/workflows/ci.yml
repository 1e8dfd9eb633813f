name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  portable:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Allow user namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Enable ProjFS
        if: runner.os == 'Windows'
        run: Enable-WindowsOptionalFeature -Online -FeatureName Client-ProjFS -NoRestart

      - run: rustup default stable
      - run: cargo clippy --locked --all-targets -p vfsbox -p vfsbox-macos -p vfsbox-windows -- --deny warnings
      - run: cargo test --locked --lib -p vfsbox-windows
      - run: cargo test --locked --lib -- seatbelt projection win32
      - run: cargo test --locked --test blackbox -- portable
