# The compiler and every library. `make` installs them into .deps/toolchain.
name: onnxmill
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=15
  # The oldest glibc that the programs run on.
  - sysroot_linux-64=2.28
  - cmake=4
  - ninja=1.13
  - ccache=4
  - mold=2.40
  - libgrpc=1.83
  - libprotobuf=7.35
  - libabseil=20260526
  - libonnx=1.22
  # For its headers, and as the oldest runtime that the tests run results in.
  - onnxruntime-cpp=1.24.2=*cpu
  # These fetch the runtime that is bundled: see engine/runtime/requirements.txt.
  - python=3.11
  - pip
  - openssl=3
  - aws-crt-cpp=0.43
  - re2
  - simdutf=8.2
  - libutf8proc=2.11
  - spdlog=1.17
  - prometheus-cpp=1.3
  - libhwy=1.4
  - libcrc32c=1.1
  - mimalloc=3.2
  - libzip=1.11
  - libseccomp=2.6
  - cereal=1.3
  - cli11=2.7
  - indicators=2.3
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9
