# The peer for language models in 4 bits.
name: onnxmill-llama
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu*
