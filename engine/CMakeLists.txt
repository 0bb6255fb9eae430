# One library for each folder, lowest first.
onnxmill_library(tensor FOLDERS tensor USES onnxmill::files hwy::hwy)
# libonnx carries ONNX's generated messages too.
onnxmill_library(ir FOLDERS ir USES onnxmill::tensor ONNX::onnx)
onnxmill_library(operators FOLDERS operators USES onnxmill::ir)
onnxmill_library(io FOLDERS io USES onnxmill::operators)
onnxmill_library(onnx FOLDERS onnx USES onnxmill::io re2::re2)
onnxmill_library(analysis FOLDERS analysis USES onnxmill::onnx)
onnxmill_library(edit COLD FOLDERS edit USES onnxmill::analysis)
onnxmill_library(runtime COLD FOLDERS runtime
  USES onnxmill::edit runtime_headers cereal::cereal Crc32c::crc32c ${CMAKE_DL_LIBS})
onnxmill_library(samples COLD FOLDERS samples USES onnxmill::runtime onnxmill::proto libzip::zip)
onnxmill_library(rewrite COLD FOLDERS rewrite USES onnxmill::runtime onnxmill::proto)
onnxmill_library(verify FOLDERS verify USES onnxmill::rewrite onnxmill::samples)

# Each includes itself once for each instruction set. Highway is too slow to test without inlining,
# so they are optimized under the sanitizers too.
set_source_files_properties(tensor/kernels.cc tensor/grid_search.cc tensor/rounding_kernels.cc
  tensor/product_kernels.cc tensor/statistic_kernels.cc
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)
