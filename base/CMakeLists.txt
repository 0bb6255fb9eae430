onnxmill_library(base FOLDERS .
  USES absl::status absl::statusor absl::status_macros absl::strings absl::str_format absl::time
       protobuf::libprotobuf Threads::Threads)

set(ONNXMILL_COMMIT unknown CACHE STRING "The commit that is built, where there is no .git")
set(commit ${ONNXMILL_COMMIT})
if(EXISTS ${PROJECT_SOURCE_DIR}/.git)
  execute_process(COMMAND git describe --always --dirty --exclude=* COMMAND_ERROR_IS_FATAL ANY
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
set_source_files_properties(version.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS "ONNXMILL_VERSION=\"${PROJECT_VERSION}\";ONNXMILL_COMMIT=\"${commit}\"")
