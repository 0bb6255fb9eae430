# What exports the benchmarks' models, and the simplifiers that they are compared with.
name: onnxmill-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pytorch=2.8.0=cpu_generic*
  - torchvision=0.23
