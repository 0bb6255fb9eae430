# Linters, and the Python that runs the model tests and benchmarks. Not needed to build.
name: onnxmill-tools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22
  - clang-22=22
  - compiler-rt=22
  - buf=1.66
  - python=3.11
  - pip
  - strace=6
  - time=1
