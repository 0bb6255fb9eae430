# A relocatable tree, in two components:
#
#   runtime       bin/ has the programs, lib/onnxmill/ every library but glibc, and
#                 share/onnxmill/ their licences and the recipes
#   development   the client library, its headers, and the package for find_package(onnxmill)

include(CMakePackageConfigHelpers)
if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()

set(programs onnxmill onnxmill-server onnxmill-worker)
set(private_libraries lib/onnxmill)
set(rpath "$ORIGIN/../${private_libraries}")

# Otherwise CMake pads the built programs' search path with empty entries, which mean the current
# folder.
set_target_properties(${programs} PROPERTIES
  INSTALL_RPATH ${rpath} INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS ${programs} RUNTIME_DEPENDENCY_SET needed DESTINATION bin COMPONENT runtime)
install(RUNTIME_DEPENDENCY_SET needed DESTINATION ${private_libraries} COMPONENT runtime
  PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|dl|m|pthread|resolv|rt))\\.so")
# The installed programs must not look in the toolchain's folder, which the compiler adds too.
foreach(program IN LISTS programs)
  install(CODE "file(RPATH_SET FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/bin/${program}\"
                               NEW_RPATH \"${rpath}\")" COMPONENT runtime)
endforeach()
# conda-forge's own are not stripped, and libstdc++ is then eight times as large.
install(CODE "
  if(CMAKE_INSTALL_DO_STRIP)
    file(GLOB unstripped \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${private_libraries}/libstdc++.so.*.*\")
    execute_process(COMMAND ${CMAKE_STRIP} \${unstripped} COMMAND_ERROR_IS_FATAL ANY)
  endif()" COMPONENT runtime)
install(FILES ${bundled_runtime} DESTINATION ${private_libraries} COMPONENT runtime)
install(FILES ${ONNXMILL_RUNTIME_PACKAGE}/LICENSE ${ONNXMILL_RUNTIME_PACKAGE}/ThirdPartyNotices.txt
  DESTINATION share/onnxmill/licenses/onnxruntime COMPONENT runtime)
install(DIRECTORY recipes DESTINATION share/onnxmill COMPONENT runtime)

cmake_path(SET toolchain NORMALIZE ${absl_DIR}/../../..)
configure_file(cmake/licenses.cmake.in package/licenses.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/package/licenses.cmake COMPONENT runtime)

# Exports one of our libraries, and those of ours that it uses.
function(_onnxmill_export name)
  get_target_property(is_exported onnxmill_${name} EXPORT_NAME)
  if(is_exported)
    return()
  endif()
  set_target_properties(onnxmill_${name} PROPERTIES
    EXPORT_NAME ${name} INTERFACE_COMPILE_FEATURES cxx_std_20)
  install(TARGETS onnxmill_${name} EXPORT onnxmill-targets
    ARCHIVE DESTINATION lib COMPONENT development
    INCLUDES DESTINATION include/onnxmill)
  get_target_property(uses onnxmill_${name} INTERFACE_LINK_LIBRARIES)
  foreach(used IN LISTS uses)
    if(used MATCHES "^onnxmill::(.+)")
      _onnxmill_export(${CMAKE_MATCH_1})
    endif()
  endforeach()
endfunction()
_onnxmill_export(client)

# client.h, and what it includes.
foreach(header base/error.h client/client.h client/converter.h protocol/chain_parser.h
               protocol/failed_report.h protocol/variants.h protocol/verification.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION include/onnxmill/${folder} COMPONENT development)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/onnxmill/v1 DESTINATION include/onnxmill/onnxmill
  COMPONENT development FILES_MATCHING PATTERN *.h)
install(DIRECTORY proto/onnxmill/v1 DESTINATION share/onnxmill/proto/onnxmill COMPONENT development)
install(FILES environment.yml DESTINATION share/onnxmill COMPONENT development)

set(package lib/cmake/onnxmill)
configure_file(cmake/onnxmill-config.cmake.in package/onnxmill-config.cmake @ONLY)
write_basic_package_version_file(package/onnxmill-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/onnxmill-config.cmake
              ${PROJECT_BINARY_DIR}/package/onnxmill-config-version.cmake
  DESTINATION ${package} COMPONENT development)
install(EXPORT onnxmill-targets NAMESPACE onnxmill:: DESTINATION ${package} COMPONENT development)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME onnxmill-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} onnxmill runtime /)
set(CPACK_STRIP_FILES ON)
include(CPack)
