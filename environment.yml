# The native libraries and programs that `make` installs into .deps/env.
channels:
  - conda-forge
dependencies:
  - libopencv=4.13.*=headless_py312* # brings OpenVINO
  - onnxruntime-cpp=1.24.*=*cpu*
  - ffmpeg>=7
  - font-ttf-noto # labels in any script
  - font-ttf-noto-cjk
  - pkg-config
  - python=3.12
  - numpy
  - pip
