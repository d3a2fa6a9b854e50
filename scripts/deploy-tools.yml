# The programs that `make test-deploy` installs into .deps/deploy.
channels:
  - conda-forge
dependencies:
  - docker-compose
  - prometheus
