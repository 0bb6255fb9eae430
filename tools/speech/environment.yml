# The recordings for the benchmark of verdicts: NLTK's sample of TIMIT, which is copyright 1993
# Linguistic Data Consortium, under CC BY-NC-SA. The package takes 4 GB.
name: onnxmill-speech
channels:
  - conda-forge
  - nodefaults
dependencies:
  - nltk_data=2022.05.27
