name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # For clang-tidy 22, and the compiler that motes needs at least.
    container: debian:12
    timeout-minutes: 60
    steps:
      - name: Install the tools
        run: |
          apt-get update
          apt-get install --yes g++ git make ccache libgtest-dev clang-format-22 clang-tidy-22 python3-dev python3-venv
      - uses: actions/checkout@v4
      - run: make test test-install lint CUDA=OFF
