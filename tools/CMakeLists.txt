onnxmill_program(demo-model SOURCES demo_model.cc USES ONNX::onnx protobuf::libprotobuf PCH onnx)
set_target_properties(demo-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
