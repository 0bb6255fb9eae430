# Settings that all of the project's targets share, and the functions that declare one.

# abseil's status macros guard their own `else`, which GCC does not see.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-dangling-else)
# Each shared library that a program names costs start-up time, and abseil has about ninety.
add_link_options(LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/proto)
# Defined everywhere, so that one precompiled header fits targets with different dependencies.
add_compile_definitions(ONNX_ML=1 ONNX_NAMESPACE=onnx)

# Parsing protobuf's, ONNX's and gRPC's headers is most of the compile time, so each family is
# precompiled once. onnxmill_pch(NAME HEADER...) declares one.
function(onnxmill_pch name)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/pch_${name}.cc CONTENT "")
  add_library(pch_${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/pch_${name}.cc)
  set_target_properties(pch_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(pch_${name} PRIVATE protobuf::libprotobuf)
  target_precompile_headers(pch_${name} PRIVATE
    <algorithm> <filesystem> <functional> <list> <ranges> <thread>
    <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
    <absl/status/status_macros.h> <absl/status/statusor.h> <absl/strings/str_format.h>
    <absl/strings/str_join.h> <absl/strings/str_split.h> ${ARGN})
endfunction()

function(_onnxmill_configure target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PCH" "SOURCES;USES")
  target_sources(${target} PRIVATE ${arg_SOURCES})
  target_link_libraries(${target} PUBLIC ${arg_USES})
  if(arg_PCH)
    target_precompile_headers(${target} REUSE_FROM pch_${arg_PCH})
  endif()
endfunction()

# onnxmill_library(NAME SOURCES ... USES ... [PCH name]) declares onnxmill::NAME.
function(onnxmill_library name)
  add_library(onnxmill_${name} STATIC)
  add_library(onnxmill::${name} ALIAS onnxmill_${name})
  _onnxmill_configure(onnxmill_${name} ${ARGN})
endfunction()

# onnxmill_program(NAME SOURCES ... USES ... [PCH name])
function(onnxmill_program name)
  add_executable(${name})
  _onnxmill_configure(${name} ${ARGN})
endfunction()

onnxmill_pch(protobuf <google/protobuf/any.pb.h> <google/protobuf/map_field.h>)
onnxmill_pch(onnx <onnx/onnx_pb.h>)
onnxmill_pch(grpc <grpcpp/grpcpp.h> <grpcpp/impl/proto_utils.h> <google/protobuf/any.pb.h>
  <google/protobuf/map_field.h>)
