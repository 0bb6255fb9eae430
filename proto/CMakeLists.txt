find_package(OpenSSL REQUIRED GLOBAL)

set(out  ${CMAKE_CURRENT_BINARY_DIR})

# Sets `sources` to what protoc makes of the named .proto files.
function(generate_messages sources)
  foreach(name IN LISTS ARGN)
    add_custom_command(
      OUTPUT ${out}/onnxmill/${name}.pb.cc ${out}/onnxmill/${name}.pb.h
      COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} onnxmill/${name}.proto
      DEPENDS onnxmill/${name}.proto)
    list(APPEND generated ${out}/onnxmill/${name}.pb.cc)
  endforeach()
  set(${sources} ${generated} PARENT_SCOPE)
endfunction()

generate_messages(message_sources
  v1/capabilities v1/inspection v1/job v1/report v1/service v1/transfer v1/verification
  worker/v1/worker log/v1/log)
set(stub_source ${out}/onnxmill/v1/service.grpc.pb.cc)
add_custom_command(
  OUTPUT ${stub_source} ${out}/onnxmill/v1/service.grpc.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --grpc_out=${out}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> onnxmill/v1/service.proto
  DEPENDS onnxmill/v1/service.proto)
add_custom_target(generated DEPENDS ${message_sources} ${stub_source})

# The messages, and the rules on them that every program applies alike. No gRPC.
onnxmill_library(messages
  SOURCES ${message_sources} access.cc chain_parser.cc chain_validation.cc chunks.cc
          message_parts.cc input_files.cc output_settings.cc verification.cc
  USES onnxmill::wire Crc32c::crc32c protobuf::libprotobuf
  PCH protobuf)

onnxmill_library(rpc
  SOURCES ${stub_source} certificates.cc
  USES onnxmill::messages gRPC::grpc++ OpenSSL::Crypto
  PCH grpc)
add_dependencies(onnxmill_messages generated)
