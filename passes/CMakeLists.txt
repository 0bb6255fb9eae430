onnxmill_library(passes COLD
  FOLDERS . attention cleanup fitting optimize precision quantization shapes simplify targets versions
  USES onnxmill::messages onnxmill::verify)
