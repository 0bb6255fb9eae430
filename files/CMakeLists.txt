onnxmill_library(files FOLDERS . USES onnxmill::base absl::cord absl::flat_hash_set)
