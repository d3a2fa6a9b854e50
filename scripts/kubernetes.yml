# The programs that `make test-kubernetes` installs into .deps/kubernetes.
channels:
  - conda-forge
dependencies:
  - etcd
  - kubernetes-client
  - kubernetes-server
