#include "tests/support/runtime.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>

#include "onnxruntime/core/session/onnxruntime_cxx_api.h"
#include "tests/support/protos.h"

namespace onnxmill {
namespace {

// Calls `action` with a value of the C++ type that stands for `type`.
template <typename Action>
void WithElementType(ONNXTensorElementDataType type, Action action) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) return action(float{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE) return action(double{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16) return action(Ort::Float16_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) return action(int64_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64) return action(uint64_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32) return action(int32_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8) return action(int8_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8) return action(uint8_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL) return action(bool{});
  throw std::runtime_error(
      absl::StrCat("the test runtime lacks element type ", static_cast<int>(type)));
}

Ort::Value MakeInput(const std::string& name, const Ort::TypeInfo& type,
                     const RuntimeSettings& settings) {
  const auto info = type.GetTensorTypeAndShapeInfo();
  std::vector<int64_t> shape = info.GetShape();
  for (int64_t& dim : shape) dim = dim < 0 ? settings.dynamic_size : dim;
  Ort::Value input = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                              shape.size(), info.GetElementType());
  const std::vector<float> noise = Noise(input.GetTensorTypeAndShapeInfo().GetElementCount(),
                                         settings.seed + std::hash<std::string>()(name));
  WithElementType(info.GetElementType(), [&]<typename Element>(Element /*tag*/) {
    auto* out = input.GetTensorMutableData<Element>();
    for (const float value : noise) {
      if constexpr (std::is_same_v<Element, bool>) {
        *out++ = settings.seed % 2 == 1;
      } else if constexpr (std::is_integral_v<Element>) {
        const int least = std::is_signed_v<Element> ? settings.integers.first
                                                    : std::max(0, settings.integers.first);
        const int count = settings.integers.second - least + 1;
        const int64_t step =
            std::min(count - 1, static_cast<int>((value + 1) / 2 * static_cast<float>(count)));
        *out++ = static_cast<Element>(least + step);
      } else {
        *out++ = Element(value);
      }
    }
  });
  return input;
}

RuntimeValue ToValue(const Ort::Value& output) {
  const auto info = output.GetTensorTypeAndShapeInfo();
  RuntimeValue result = {info.GetElementType(), info.GetShape()};
  if (result.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    for (size_t i = 0; i < info.GetElementCount(); ++i) {
      result.strings.push_back(output.GetStringTensorElement(i));
    }
    return result;
  }
  WithElementType(info.GetElementType(), [&]<typename Element>(Element /*tag*/) {
    const auto* data = output.GetTensorData<Element>();
    for (size_t i = 0; i < info.GetElementCount(); ++i) {
      using Exact = std::conditional_t<std::is_arithmetic_v<Element>, Element, float>;
      result.values.push_back(static_cast<Exact>(data[i]));
    }
  });
  return result;
}

void AddOutput(const std::string& name, const Ort::Value& output, RuntimeOutputs& outputs) {
  RuntimeValue& entry = outputs[name];
  if (output == nullptr || !output.HasValue()) return;
  if (output.IsTensor()) {
    entry = ToValue(output);
    return;
  }
  entry.shape = {static_cast<int64_t>(output.GetCount())};
  for (int i = 0; i < entry.shape.front(); ++i) {
    AddOutput(absl::StrCat(name, "[", i, "]"),
              output.GetValue(i, Ort::AllocatorWithDefaultOptions()), outputs);
  }
}

bool IsReal(int type) {
  return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ||
         type == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE ||
         type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
}

}  // namespace

absl::StatusOr<RuntimeOutputs> RunInRuntime(const std::filesystem::path& model,
                                            const RuntimeSettings& settings) try {
  static const Ort::Env kEnvironment(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1)
      .SetGraphOptimizationLevel(settings.optimized ? ORT_ENABLE_ALL : ORT_DISABLE_ALL)
      .SetLogSeverityLevel(4);
  Ort::Session session(kEnvironment, model.c_str(), options);

  Ort::IoBinding binding(session);
  for (size_t i = 0; const std::string& name : session.GetInputNames()) {
    binding.BindInput(name.c_str(), MakeInput(name, session.GetInputTypeInfo(i++), settings));
  }
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  for (const std::string& name : session.GetOutputNames()) binding.BindOutput(name.c_str(), cpu);
  session.Run(Ort::RunOptions(), binding);

  RuntimeOutputs outputs;
  const std::vector<Ort::Value> values = binding.GetOutputValues();
  for (size_t i = 0; const std::string& name : binding.GetOutputNames()) {
    AddOutput(name, values[i++], outputs);
  }
  return outputs;
} catch (const Ort::Exception& error) {
  return absl::UnknownError(error.what());
}

::testing::AssertionResult SameOutputs(const RuntimeOutputs& actual, const RuntimeOutputs& expected,
                                       double tolerance) {
  if (actual.size() != expected.size()) return ::testing::AssertionFailure() << "other outputs";
  for (const auto& [name, want] : expected) {
    const auto got = actual.find(name);
    if (got == actual.end() || got->second.type != want.type || got->second.shape != want.shape) {
      return ::testing::AssertionFailure() << name << " is missing, or has another type or shape";
    }
    if (got->second.strings != want.strings) {
      return ::testing::AssertionFailure() << name << " has other strings";
    }
    for (size_t i = 0; i < want.values.size(); ++i) {
      const long double a = got->second.values[i];
      const long double b = want.values[i];
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      if (IsReal(want.type) && std::isfinite(b) &&
          std::abs(a - b) <= tolerance * (1 + std::abs(b))) {
        continue;
      }
      return ::testing::AssertionFailure() << name << "[" << i << "] is " << a << ", not " << b;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace onnxmill
