# The programs that `make dist` and `make test-deploy` install into .deps/deploy.
channels:
  - conda-forge
dependencies:
  - docker-compose
  - patchelf
  - prometheus
