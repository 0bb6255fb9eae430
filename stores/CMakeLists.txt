onnxmill_library(stores COLD FOLDERS . USES onnxmill::client AWS::aws-crt-cpp absl::random_random
  absl::synchronization)
