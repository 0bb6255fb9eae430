version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
breaking:
  use:
    - FILE
  # The worker's protocol is private: a server only ever talks to the worker of its own build.
  ignore:
    - onnxmill/worker
