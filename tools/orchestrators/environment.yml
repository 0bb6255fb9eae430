# For the tests of examples/pipelines. They install it into .deps/orchestrators on first use.
name: onnxmill-orchestrators
channels:
  - conda-forge
  - nodefaults
dependencies:
  - argo-cli=4
  - python=3.11
  - pip
