onnxmill_program(kernel-bench SOURCES kernel_bench.cc USES onnxmill::tensor benchmark::benchmark)
onnxmill_program(bare-stream SOURCES bare_stream.cc USES onnxmill::rpc)
add_custom_target(benchmarks DEPENDS kernel-bench bare-stream)
set_target_properties(kernel-bench bare-stream PROPERTIES EXCLUDE_FROM_ALL ON)
