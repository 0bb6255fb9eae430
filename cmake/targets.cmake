# Settings that all of the project's targets share, and the functions that declare one.

# abseil's status macros guard their own `else`, which GCC does not see.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-dangling-else)
# In a unity build, GCC takes each source file for a header that others might include.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# Each shared library that a program names costs start-up time, and abseil has about ninety.
add_link_options(LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/proto)
# Defined everywhere, so that one precompiled header fits targets with different dependencies.
add_compile_definitions(ONNX_ML=1 ONNX_NAMESPACE=onnx)
# Highway compiles the kernels for the baseline, AVX2 and AVX-512, and not for six further levels.
add_compile_definitions(
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)")

# Parsing the standard library's, abseil's and protobuf's headers is most of a small file's compile
# time, so they are precompiled. onnxmill_pch(NAME HEADER...) declares them, with any further ones.
function(onnxmill_pch name)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/pch_${name}.cc CONTENT "")
  add_library(pch_${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/pch_${name}.cc)
  set_target_properties(pch_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
  target_link_libraries(pch_${name} PRIVATE protobuf::libprotobuf)
  target_precompile_headers(pch_${name} PRIVATE
    <algorithm> <filesystem> <functional> <list> <ranges> <thread>
    <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
    <absl/status/status_macros.h> <absl/status/statusor.h> <absl/strings/str_format.h>
    <absl/strings/str_join.h> <absl/strings/str_split.h>
    <google/protobuf/any.pb.h> <google/protobuf/map_field.h> ${ARGN})
endfunction()
onnxmill_pch(product)
set(ONNXMILL_PCH product)

set(ONNXMILL_COLD_FLAGS "" CACHE STRING "Flags that compile code outside the hot loops faster")

# The arguments are SOURCES, FOLDERS for every source file in those, USES for what it links, and
# COLD if little of a job's time is spent in it.
#
# In a unity build, the files of each folder are compiled as one. So two files of one folder cannot
# give the same name to something of their own. The lint build compiles each file alone.
function(_onnxmill_configure target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "COLD" "" "SOURCES;FOLDERS;USES")
  foreach(folder IN LISTS arg_FOLDERS)
    file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cc)
    list(APPEND arg_SOURCES ${found})
  endforeach()
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_sources(${target} PRIVATE ${arg_SOURCES})
  target_link_libraries(${target} PUBLIC ${arg_USES})
  if(arg_COLD)
    target_compile_options(${target} PRIVATE ${ONNXMILL_COLD_FLAGS})
  endif()
  target_precompile_headers(${target} REUSE_FROM pch_${ONNXMILL_PCH})
  # Without the checkout's path in what is compiled, ccache can serve another checkout.
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
endfunction()

# Declares onnxmill::NAME.
function(onnxmill_library name)
  add_library(onnxmill_${name} STATIC)
  add_library(onnxmill::${name} ALIAS onnxmill_${name})
  _onnxmill_configure(onnxmill_${name} ${ARGN})
endfunction()

function(onnxmill_program name)
  add_executable(${name})
  _onnxmill_configure(${name} ${ARGN})
endfunction()
