# One library for each layer, lowest first, so that a wrong dependency does not link. A layer is
# every source file in its folders.
function(onnxmill_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS")
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  onnxmill_library(${name} ${arg_UNPARSED_ARGUMENTS} SOURCES ${sources})
endfunction()

onnxmill_layer(wire USES onnxmill::base absl::flat_hash_set PCH protobuf FOLDERS wire)
onnxmill_layer(tensor USES onnxmill::wire hwy::hwy PCH protobuf FOLDERS tensor)
# libonnx carries ONNX's generated messages too.
onnxmill_layer(ir USES onnxmill::tensor ONNX::onnx PCH onnx FOLDERS ir)
onnxmill_layer(io USES onnxmill::ir PCH onnx FOLDERS io)
onnxmill_layer(bridge USES onnxmill::io onnxruntime::onnxruntime PCH onnx FOLDERS bridge)
find_package(re2 CONFIG REQUIRED)
onnxmill_layer(passes USES onnxmill::bridge re2::re2 PCH onnx
  FOLDERS . cleanup precision shapes simplify targets trial versions)
onnxmill_layer(pipeline USES onnxmill::passes onnxmill::messages PCH onnx FOLDERS pipeline verify)

# Highway is too slow to test without inlining, so these are optimized under the sanitizers too.
set_source_files_properties(tensor/kernels.cc tensor/rounding_kernels.cc
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O2)
