#include "engine/rewrite/rounded_tensors.h"

#include <array>
#include <memory>

#include "engine/runtime/sample_types.h"
#include "engine/tensor/float_cast.h"
#include "engine/tensor/float_scan.h"
#include "engine/tensor/loss.h"

namespace onnxmill {

Tensor RoundedTensors::Of(const Tensor& tensor, std::string_view name) {
  PayloadPtr& payload = rounded_[tensor.payload()];
  if (payload == nullptr) {
    std::shared_ptr<LossMeter> meter;
    if (IsFloat(to_) && (to_ != DataType::kFloat || tensor.type() == DataType::kDouble)) {
      meter = std::make_shared<LossMeter>(std::string(name), *ElementCount(tensor.dims()));
      context_.NoteLoss(meter);
    }
    payload = IsFloat(to_) ? FloatCastPayload(tensor.payload(), tensor.type(), to_, meter)
                           : WithNumberType(tensor, to_)->payload();
    if (payload->size() < tensor.byte_size()) context_.Count("bytes_saved", payload->size());
  }
  context_.Count(counter_);
  return tensor.With(to_, payload);
}

bool RoundedTensors::Clamps(const Tensor& tensor) const {
  if (tensor.type() != DataType::kFloat) return false;
  const std::vector<float> largest = context_.reader().Take(
      MaxFiniteMagnitudes(std::array{tensor.payload()}, context_.execution()));
  return !largest.empty() && largest.front() > FloatFormat::Of(to_)->max;
}

}  // namespace onnxmill
