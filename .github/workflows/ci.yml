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
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make test
      - run: make test-slow
      - run: make lint
      - run: make test-faults
        env:
          TUNELINE_TEST_FAULTS: "8"

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: s3
          create-args: seaweedfs=4.18
          init-shell: none
      - uses: helm/kind-action@v1
        with:
          cluster_name: tuneline
      - name: Build the image
        run: |
          docker build -t local/tuneline:test .
          kind load docker-image --name tuneline local/tuneline:test
      - name: Test on kind, with SeaweedFS on the gateway of its network
        run: |
          NODE_IP=$(docker inspect --format '{{.NetworkSettings.Networks.kind.Gateway}}' tuneline-control-plane)
          export NODE_IP TUNELINE_TEST_CONTEXT=kind-tuneline TUNELINE_TEST_BARE_IMAGE=busybox:1.37
          . .ci/cluster.sh
          .ci/s3 "$MAMBA_ROOT_PREFIX/envs/s3/bin/weed" "$RUNNER_TEMP/s3"
          make test-cluster
