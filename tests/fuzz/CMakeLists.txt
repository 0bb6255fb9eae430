# These link only under the fuzz preset: see tools/fuzz.
function(onnxmill_fuzzer name)
  onnxmill_program(fuzz-${name} SOURCES ${name}_fuzzer.cc ${ARGN})
  set_target_properties(fuzz-${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

onnxmill_fuzzer(chain USES onnxmill::messages)
onnxmill_fuzzer(checkpoint USES onnxmill::runtime)
onnxmill_fuzzer(model USES onnxmill::io)
onnxmill_fuzzer(request USES onnxmill::server_core)
onnxmill_fuzzer(sample USES onnxmill::samples)
onnxmill_fuzzer(store USES onnxmill::stores)
