onnxmill_program(kernel-bench SOURCES kernel_bench.cc USES onnxmill::tensor benchmark::benchmark)
onnxmill_program(bare-stream SOURCES bare_stream.cc USES onnxmill::rpc PCH grpc)
add_custom_target(benchmarks DEPENDS kernel-bench bare-stream)
