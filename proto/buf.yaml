version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
breaking:
  use:
    - FILE
  # These are private: both ends always come from one build.
  ignore:
    - onnxmill/call
    - onnxmill/worker
