name: ci
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - uses: actions/setup-node@v5
        with: {node-version: "22"}
      - run: sudo apt-get update
      - name: Lint, and test on kind
        run: .ci/run
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag toolfleet:${{ github.sha }} .
      - run: helm lint charts/toolfleet --set image.repository=toolfleet && helm package charts/toolfleet
      - uses: actions/upload-artifact@v4
        with: {name: chart, path: toolfleet-*.tgz}
