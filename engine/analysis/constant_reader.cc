#include "engine/analysis/constant_reader.h"

namespace onnxmill {

std::optional<Ints> ConstantReader::IntsOf(const Value* value) {
  const std::optional<Tensor> tensor = value != nullptr ? value->constant() : std::nullopt;
  return tensor ? Take(tensor->ReadInts()) : std::nullopt;
}

std::optional<Floats> ConstantReader::FloatsOf(const Value* value) {
  const std::optional<Tensor> tensor = value != nullptr ? value->constant() : std::nullopt;
  return tensor ? Take(tensor->ReadFloats()) : std::nullopt;
}

std::optional<double> ConstantReader::ScalarOf(const Value* value) {
  const std::optional<Tensor> tensor = value != nullptr ? value->constant() : std::nullopt;
  if (!tensor || ElementCount(tensor->dims()) != 1) return std::nullopt;
  if (const auto ints = Take(tensor->ReadInts())) return static_cast<double>(ints->front());
  if (const auto floats = Take(tensor->ReadFloats())) return floats->front();
  return std::nullopt;
}

}  // namespace onnxmill
