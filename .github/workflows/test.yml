name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target:
          - test
          - site
          - test-python-3.10-oldest
          - test-python-3.11-newest
          - test-python-3.12-oldest
          - test-python-3.13-newest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make ${{ matrix.target }}
