# What the server does without gRPC, so that ThreadSanitizer can test it.
onnxmill_library(server_core COLD
  SOURCES admission.cc exposure.cc job_request.cc line.cc lobby.cc option_checker.cc scratch.cc
          time_limit.cc tokens.cc watchdog.cc worker_pool.cc
  USES onnxmill::worker_handle OpenSSL::Crypto)

onnxmill_program(onnxmill-server COLD
  SOURCES client_stream.cc convert_call.cc credentials.cc listener.cc log.cc main.cc metrics.cc
          service.cc settings.cc
  USES onnxmill::server_core onnxmill::rpc gRPC::grpc++_reflection absl::log_initialize
       absl::random_random prometheus-cpp::pull CLI11::CLI11 spdlog::spdlog)
add_dependencies(onnxmill-server onnxmill-worker)
