# The Python that the Triton wheel's stub was built for.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
