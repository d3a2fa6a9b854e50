# The object store that `make test-s3` installs into .deps/s3.
channels:
  - conda-forge
dependencies:
  - seaweedfs
