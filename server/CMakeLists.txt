onnxmill_library(worker_channel
  SOURCES worker/channel.cc
  USES onnxmill::messages
  PCH protobuf)

onnxmill_program(onnxmill-worker
  SOURCES worker/confinement.cc worker/main.cc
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
  SOURCES admission.cc job_request.cc scratch.cc tokens.cc watchdog.cc worker_pool.cc
  USES onnxmill::worker_handle OpenSSL::Crypto
  PCH protobuf)

find_package(prometheus-cpp CONFIG REQUIRED)
onnxmill_program(onnxmill-server
  SOURCES client_stream.cc convert_call.cc credentials.cc listener.cc log.cc main.cc metrics.cc
          service.cc settings.cc
  USES onnxmill::server_core onnxmill::rpc gRPC::grpc++_reflection absl::log_initialize
       absl::random_random prometheus-cpp::pull CLI11::CLI11
  PCH grpc)
add_dependencies(onnxmill-server onnxmill-worker)
