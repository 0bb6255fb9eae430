find_package(GTest CONFIG REQUIRED)
find_package(benchmark CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_subdirectory(bench)
add_subdirectory(fuzz)

# Tests take longer to optimize than to run.
add_compile_options(-O0)
add_compile_definitions(ONNXMILL_BIN_DIR="${PROJECT_BINARY_DIR}/bin"
                        ONNXMILL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
onnxmill_pch(tests <gmock/gmock.h> <onnx/onnx_pb.h> <random> <fstream>)
target_link_libraries(pch_tests PRIVATE GTest::gmock)

file(GLOB sources CONFIGURE_DEPENDS support/*.cc)
onnxmill_library(test_support
  SOURCES ${sources}
  USES onnxmill::pipeline GTest::gmock onnxruntime::onnxruntime
  PCH tests)
target_include_directories(onnxmill_test_support SYSTEM PRIVATE
  $<TARGET_PROPERTY:onnxruntime::onnxruntime,INTERFACE_INCLUDE_DIRECTORIES>/core/session)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.cc passes/*.cc proto/*.cc server/*.cc)
option(ONNXMILL_THREAD_TESTS_ONLY "Keep the unit tests of code that runs on several threads" OFF)
if(ONNXMILL_THREAD_TESTS_ONLY)
  list(FILTER sources INCLUDE REGEX "/tests/(base|server|passes/io|passes/tensor)/")
endif()
onnxmill_program(unit-tests
  SOURCES ${sources}
  USES onnxmill::test_support onnxmill::server_core GTest::gmock_main
  PCH tests)
add_dependencies(unit-tests onnxmill-worker)
gtest_discover_tests(unit-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# These run the real programs over loopback.
file(GLOB sources CONFIGURE_DEPENDS client/*.cc e2e/*.cc)
onnxmill_program(e2e-tests
  SOURCES ${sources}
  USES onnxmill::test_support onnxmill::client GTest::gmock_main
  PCH tests)
onnxmill_program(dying-client SOURCES e2e/programs/dying_client.cc USES onnxmill::client)
add_dependencies(e2e-tests dying-client onnxmill onnxmill-server)
gtest_discover_tests(e2e-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS grpc)
