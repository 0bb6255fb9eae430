# The store that the tests of s3:// run against. `make` installs it into .deps/stores.
name: onnxmill-stores
channels:
  - conda-forge
  - nodefaults
dependencies:
  - seaweedfs=4.18
