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
          - {python: "3.15", targets: check-compose}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install grpcurl
        if: matrix.targets == 'check-compose'
        run: |
          go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: make ${{ matrix.targets }} ARGS="${{ matrix.args }}"
