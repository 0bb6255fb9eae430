onnxmill_library(worker_channel
  SOURCES worker/channel.cc
  USES onnxmill::messages
  PCH protobuf)

onnxmill_program(onnxmill-worker
  SOURCES worker/main.cc
  USES onnxmill::pipeline onnxmill::worker_channel
  PCH onnx)

option(ONNXMILL_MIMALLOC "Use mimalloc in the worker; sanitizers need their own allocator" ON)
if(ONNXMILL_MIMALLOC)
  find_package(mimalloc CONFIG REQUIRED)
  target_sources(onnxmill-worker PRIVATE worker/allocator.cc)
  target_link_libraries(onnxmill-worker PRIVATE mimalloc)
endif()

onnxmill_library(worker_handle
  SOURCES worker/handle.cc
  USES onnxmill::worker_channel
  PCH protobuf)

# What the server does without gRPC, so that ThreadSanitizer can test it.
onnxmill_library(server_core
  SOURCES job_request.cc scratch.cc worker_pool.cc
  USES onnxmill::worker_handle absl::random_random
  PCH protobuf)

onnxmill_program(onnxmill-server
  SOURCES convert_call.cc main.cc service.cc
  USES onnxmill::server_core onnxmill::rpc gRPC::grpc++_reflection spdlog::spdlog CLI11::CLI11
  PCH grpc)
add_dependencies(onnxmill-server onnxmill-worker)
