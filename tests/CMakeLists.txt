find_package(GTest CONFIG REQUIRED)
find_package(benchmark CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_subdirectory(bench)
add_subdirectory(fuzz)

# Tests take longer to optimize than to run.
add_compile_options(-O0)
onnxmill_pch(tests <gmock/gmock.h> <onnx/onnx_pb.h> <random> <fstream>)
target_link_libraries(pch_tests PRIVATE GTest::gmock)

set(ONNXMILL_PCH tests)

onnxmill_library(test_support FOLDERS support USES onnxmill::jobs onnxruntime::onnxruntime GTest::gmock)
# The engine runs models in the bundled runtime, and the tests judge results in the oldest, which
# they link. So each needs ONNX Runtime's C++ wrappers under a name of its own.
set_source_files_properties(support/runtime.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS Ort=OldestOrt)
# The one file with the checkout's path in it, so that ccache can share the others.
set_source_files_properties(support/paths.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS "ONNXMILL_BIN_DIR=\"${PROJECT_BINARY_DIR}/bin\";ONNXMILL_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

add_library(test_main OBJECT main.cc)
target_link_libraries(test_main PUBLIC onnxmill::test_support)
target_precompile_headers(test_main REUSE_FROM pch_tests)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  base/*.cc files/*.cc protocol/*.cc engine/*.cc passes/*.cc worker/*.cc server/*.cc)
option(ONNXMILL_THREAD_TESTS_ONLY "Keep the unit tests of code that runs on several threads" OFF)
if(ONNXMILL_THREAD_TESTS_ONLY)
  list(FILTER sources INCLUDE REGEX "/tests/(base|server|engine/io|engine/tensor)/")
endif()
onnxmill_program(unit-tests SOURCES ${sources}
  USES onnxmill::test_support onnxmill::server_core test_main)
add_dependencies(unit-tests onnxmill-worker)
gtest_discover_tests(unit-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# These run the real programs over loopback.
onnxmill_program(e2e-tests FOLDERS client e2e
  SOURCES ${PROJECT_SOURCE_DIR}/client/cli/columns.cc ${PROJECT_SOURCE_DIR}/client/cli/flag_names.cc
  USES onnxmill::test_support onnxmill::client utf8proc::utf8proc test_main)
onnxmill_program(dying-client SOURCES e2e/programs/dying_client.cc USES onnxmill::client GTest::gmock)
onnxmill_program(prying-worker SOURCES e2e/programs/prying_worker.cc
  USES onnxmill::confinement GTest::gmock)
onnxmill_program(without-landlock SOURCES e2e/programs/without_landlock.cc
  USES onnxmill::confinement GTest::gmock)
add_library(old-runtime MODULE e2e/programs/old_runtime.cc)
target_link_libraries(old-runtime PRIVATE runtime_headers)
add_dependencies(e2e-tests old-runtime dying-client prying-worker without-landlock onnxmill onnxmill-server)
gtest_discover_tests(e2e-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS grpc)
