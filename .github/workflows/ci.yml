name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: gcc:16
    timeout-minutes: 60
    steps:
      - name: Install the tools
        run: |
          apt-get update
          apt-get install --yes git make ccache libgtest-dev clang-format-22 clang-tidy-22 python3-dev python3-venv pipx
          PIPX_BIN_DIR=/usr/local/bin pipx install 'cmake>=4.4'
      - uses: actions/checkout@v4
      - run: make test test-install lint CUDA=OFF
