onnxmill_library(files FOLDERS . USES onnxmill::base absl::flat_hash_set)
