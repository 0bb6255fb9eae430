onnxmill_library(client COLD FOLDERS . USES onnxmill::rpc absl::random_random)

onnxmill_program(onnxmill COLD FOLDERS cli
  USES onnxmill::stores onnxmill::worker_handle absl::log_initialize CLI11::CLI11
       indicators::indicators utf8proc::utf8proc)
add_dependencies(onnxmill onnxmill-worker)

# The built program finds the recipes where an installed one does.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/onnxmill)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/recipes ${PROJECT_BINARY_DIR}/share/onnxmill/recipes SYMBOLIC)
