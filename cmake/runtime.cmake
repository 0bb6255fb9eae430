# The ONNX Runtime that is bundled. `make` unpacks its wheel into .deps/runtime. Nothing links it:
# the worker loads it from lib/onnxmill/, in the build folder as in an installed tree.
set(ONNXMILL_RUNTIME_PACKAGE ${PROJECT_SOURCE_DIR}/.deps/runtime/onnxruntime
  CACHE PATH "The unpacked wheel of engine/runtime/requirements.txt")
file(GLOB library CONFIGURE_DEPENDS ${ONNXMILL_RUNTIME_PACKAGE}/capi/libonnxruntime.so.*)
if(NOT library)
  message(FATAL_ERROR "${ONNXMILL_RUNTIME_PACKAGE} has no library. Run `make configure`.")
endif()
set(bundled_runtime ${PROJECT_BINARY_DIR}/lib/onnxmill/libonnxruntime.so)
configure_file(${library} ${bundled_runtime} COPYONLY)

# Its C API serves older headers too, and the wheel has none.
add_library(runtime_headers INTERFACE)
target_include_directories(runtime_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:onnxruntime::onnxruntime,INTERFACE_INCLUDE_DIRECTORIES>)
