onnxmill_library(passes COLD
  FOLDERS . cleanup fitting precision quantization shapes simplify targets versions
  USES onnxmill::verify)
