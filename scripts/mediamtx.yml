# The RTSP server of `make test-rtsp`.
channels:
  - conda-forge
dependencies:
  - mediamtx
