onnxmill_library(passes COLD FOLDERS . cleanup precision shapes simplify targets versions
  USES onnxmill::rewrite)
