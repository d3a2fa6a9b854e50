# The linters and generators that `make lint` and `make generate` install into .deps/tools.
channels:
  - conda-forge
dependencies:
  - buf=1.66
  - golangci-lint=2.12
  - ruff=0.16
