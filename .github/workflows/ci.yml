name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # A new grpcio can break what the channel relies on, with no change here.

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.15", targets: lint check-protos check-package check-kubernetes}
          - {python: "3.15", targets: demo grpc-js test}
          - {python: "3.14", targets: grpc-js test-oldest}
          - {python: "3.15", targets: bench, args: --time 50ms}
          - {python: "3.15", targets: soak, args: --duration 1m}
          - {python: "3.15", targets: check-libraries check-registries, packages: dnsmasq-base etcd-server}
          - {python: "3.15", targets: check-lessons check-multicast, packages: iproute2, root: true}
          - {python: "3.15", targets: check-compose}
          # check-cluster is left out: it needs the throwaway control plane that its file describes.
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v6
        if: contains(matrix.targets, 'grpc-js')
        with:
          node-version: 26
      - name: Install ${{ matrix.packages }}
        if: matrix.packages
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends ${{ matrix.packages }}
      - name: Install grpcurl
        if: matrix.targets == 'check-compose'
        run: |
          go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      # Making network namespaces needs root.
      - run: ${{ matrix.root && 'sudo env "PATH=$PATH"' || '' }} make ${{ matrix.targets }} ARGS="${{ matrix.args }}"
