# The package's tests on other systems, and with the oldest and the newest supported PyTorch.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # A new PyTorch can break the package without any commit.

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        versions:
          - { python: "3.13", torch: "torch==2.11.*" } # The lower bounds in pyproject.toml.
          - { python: "3.14", torch: "torch" }
    name: ${{ matrix.os }}, Python ${{ matrix.versions.python }}, ${{ matrix.versions.torch }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      TORCH: ${{ matrix.versions.torch }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.versions.python }}
      - run: python -m pip install "$TORCH" --editable ".[notebook,onnx,test]"
      - run: python -m pytest --ignore tests/test_book.py --ignore tests/test_site.py
