onnxmill_library(client
  SOURCES client.cc conversion_files.cc local_copies.cc remote_job.cc retry.cc rpc.cc 
          sample_files.cc withholding.cc
  USES onnxmill::rpc absl::random_random
  PCH grpc)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
onnxmill_program(onnxmill
  SOURCES ${cli_sources}
  USES onnxmill::client onnxmill::worker_handle absl::log_initialize CLI11::CLI11
       indicators::indicators
  PCH protobuf)
add_dependencies(onnxmill onnxmill-worker)
