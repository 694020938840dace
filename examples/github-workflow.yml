# Copy to .github/workflows/models.yml. It expects a clone of onnx-surgery in tools/onnx-surgery,
# such as a submodule.
name: Models
on:
  pull_request:
    paths: ["models/**"]

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {lfs: true, submodules: true}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install ./tools/onnx-surgery
      - run: surgery check models --target sentis-2.1 --jobs 0 --format github --report report.html
      - uses: actions/upload-artifact@v4
        if: failure()
        with: {name: report, path: report.html}
