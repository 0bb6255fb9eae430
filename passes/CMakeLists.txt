onnxmill_library(passes COLD FOLDERS . cleanup precision quantization shapes simplify targets versions
  USES onnxmill::verify)
