# kernelbook on the systems that .ci/run, which is for Debian, cannot reach.
name: systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.backends }} on ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-24.04, python: "3.11", backends: "cpu,vulkan,gl" }
          - { system: ubuntu-24.04-arm, python: "3.12", backends: "cpu,vulkan" }
          - { system: macos-15, python: "3.14", backends: "cpu,metal" }
          - { system: windows-2025, python: "3.13", backends: "cpu,dx12" }
    defaults:
      run:
        shell: bash
    env:
      # A backend that is named here fails if it is missing.
      KERNELBOOK_TEST_BACKENDS: ${{ matrix.backends }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install Mesa's software drivers
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -q -y --no-install-recommends \
            libvulkan1 mesa-vulkan-drivers libegl1 libgl1-mesa-dri
      - name: Install kernelbook, with no compiler
        id: install
        run: python -m pip install --only-binary ":all:" ".[test]"
      - name: Doctor
        run: kernelbook doctor
      - name: Self-test of the installed package
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: kernelbook selftest --backend "$KERNELBOOK_TEST_BACKENDS" --timeout 300
      - name: Conformance, WGSL and rays
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: python -m pytest -n auto tests/conformance tests/wgsl tests/raytrace
