onnxmill_library(base FOLDERS .
  USES absl::status absl::statusor absl::status_macros absl::strings absl::str_format absl::time
       protobuf::libprotobuf Threads::Threads)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS ONNXMILL_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON)
