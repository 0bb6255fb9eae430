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
  v1/capabilities v1/inspection v1/job v1/optimization v1/report v1/service v1/transfer
  v1/verification worker/v1/worker call/v1/call log/v1/log receipt/v1/receipt)
set(stub_source ${out}/onnxmill/v1/service.grpc.pb.cc)
add_custom_command(
  OUTPUT ${stub_source} ${out}/onnxmill/v1/service.grpc.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --grpc_out=${out}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> onnxmill/v1/service.proto
  DEPENDS onnxmill/v1/service.proto)
add_custom_target(generated DEPENDS ${message_sources} ${stub_source})

onnxmill_library(proto COLD SOURCES ${message_sources} USES protobuf::libprotobuf)
onnxmill_library(stub COLD SOURCES ${stub_source} USES onnxmill::proto gRPC::grpc++)
add_dependencies(onnxmill_proto generated)
# protoc gives the same names to the private parts of each file.
set_target_properties(onnxmill_proto PROPERTIES UNITY_BUILD OFF)
