cmake_minimum_required(VERSION 3.29)
project(halve LANGUAGES CXX)

find_package(onnxmill 0.1 REQUIRED)
add_executable(halve halve.cc)
target_link_libraries(halve PRIVATE onnxmill::client)
