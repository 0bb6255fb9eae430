onnxmill_library(passes COLD
  FOLDERS . cleanup fitting optimize precision quantization shapes simplify targets versions
  USES onnxmill::messages onnxmill::verify)
