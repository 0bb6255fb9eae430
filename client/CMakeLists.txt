onnxmill_library(client
  SOURCES client.cc conversion_files.cc remote_job.cc rpc.cc
  USES onnxmill::rpc
  PCH grpc)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
onnxmill_program(onnxmill
  SOURCES ${cli_sources}
  USES onnxmill::client onnxmill::worker_handle CLI11::CLI11 indicators::indicators
  PCH protobuf)
add_dependencies(onnxmill onnxmill-worker)
