onnxmill_program(demo-model COLD SOURCES demo_model.cc USES ONNX::onnx protobuf::libprotobuf)
set_target_properties(demo-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
