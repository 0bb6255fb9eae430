#include "tests/support/runtime.h"

#include <cmath>
#include <functional>
#include <stdexcept>

#include "onnxruntime_cxx_api.h"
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
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32) return action(int32_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8) return action(int8_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8) return action(uint8_t{});
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL) return action(bool{});
  throw std::runtime_error(
      absl::StrCat("the test runtime lacks element type ", static_cast<int>(type)));
}

Ort::Value MakeInput(const std::string& name, const Ort::TypeInfo& type, unsigned seed,
                     int64_t dynamic_size) {
  const auto info = type.GetTensorTypeAndShapeInfo();
  std::vector<int64_t> shape = info.GetShape();
  for (int64_t& dim : shape) dim = dim < 0 ? dynamic_size : dim;
  Ort::Value input = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                              shape.size(), info.GetElementType());
  const std::vector<float> noise = Noise(input.GetTensorTypeAndShapeInfo().GetElementCount(),
                                         seed + std::hash<std::string>()(name));
  WithElementType(info.GetElementType(), [&]<typename Element>(Element /*tag*/) {
    auto* out = input.GetTensorMutableData<Element>();
    for (const float value : noise) {
      if constexpr (std::is_same_v<Element, bool>) {
        *out++ = seed % 2 == 1;
      } else if constexpr (std::is_integral_v<Element>) {
        *out++ = value > 0 ? 1 : 0;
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
  WithElementType(info.GetElementType(), [&]<typename Element>(Element /*tag*/) {
    const auto* data = output.GetTensorData<Element>();
    for (size_t i = 0; i < info.GetElementCount(); ++i) {
      result.values.push_back(static_cast<float>(data[i]));
    }
  });
  return result;
}

}  // namespace

absl::StatusOr<RuntimeOutputs> RunInRuntime(const std::filesystem::path& model, unsigned seed,
                                            int64_t dynamic_size) try {
  static const Ort::Env kEnvironment(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetLogSeverityLevel(4);
  Ort::Session session(kEnvironment, model.c_str(), options);

  Ort::IoBinding binding(session);
  for (size_t i = 0; const std::string& name : session.GetInputNames()) {
    binding.BindInput(name.c_str(),
                      MakeInput(name, session.GetInputTypeInfo(i++), seed, dynamic_size));
  }
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  for (const std::string& name : session.GetOutputNames()) binding.BindOutput(name.c_str(), cpu);
  session.Run(Ort::RunOptions(), binding);

  RuntimeOutputs outputs;
  const std::vector<Ort::Value> values = binding.GetOutputValues();
  for (size_t i = 0; const std::string& name : binding.GetOutputNames()) {
    if (const Ort::Value& value = values[i++]; value.IsTensor()) outputs[name] = ToValue(value);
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
    for (size_t i = 0; i < want.values.size(); ++i) {
      const double a = got->second.values[i];
      const double b = want.values[i];
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      if (std::isfinite(b) && std::abs(a - b) <= tolerance * (1 + std::abs(b))) continue;
      return ::testing::AssertionFailure() << name << "[" << i << "] is " << a << ", not " << b;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace onnxmill
