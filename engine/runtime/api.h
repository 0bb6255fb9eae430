// ONNX Runtime's C++ wrappers, on the library that LoadRuntime has loaded.
#pragma once

#define ORT_API_MANUAL_INIT
#include "onnxruntime/core/session/onnxruntime_cxx_api.h"  // IWYU pragma: export
