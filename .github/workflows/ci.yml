name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-22.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Make room for the toolchain, PyTorch and the builds
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: .ci/run

  wheel:
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ./dev wheel
      - name: Run it on glibc 2.28, without a compiler
        run: |
          docker run --rm --volume "$PWD/dist:/dist" rockylinux:8 sh -ec '
            dnf install --assumeyes python3.11-pip
            python3.11 -m pip install /dist/normc-*.whl
            normc doctor'
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error
