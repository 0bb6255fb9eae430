// Moves what is done to each channel of a model's input into the Conv that reads it.
//
//   Conv(Gather(x - mean, channels) / std, w, b)  ->  Conv(x, w', b')
//
// A shift stays if the Conv pads, because the padding would be shifted too.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/tensor/float_scan.h"
#include "engine/tensor/mapped_payload.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

constexpr int kMaxPreprocessingSteps = 8;
constexpr uint64_t kMaxFirstWeightBytes = 32 * kMiB;

// Whether only steps that have no other variable operand lie between an input and the value.
bool IsPreparedInput(const Value* value) {
  for (int step = 0; step < kMaxPreprocessingSteps && value->producer() != nullptr; ++step) {
    const Node& node = *value->producer();
    const auto variable = [](const Value* it) { return it != nullptr && !it->is_constant(); };
    if ((!Has(node, kElementwise) && !MovesValues(node)) ||
        std::ranges::count_if(node.inputs(), variable) != 1) {
      return false;
    }
    value = *std::ranges::find_if(node.inputs(), variable);
  }
  return value->is_input() && &value->graph() == &value->graph().model().graph();
}

// The weight of a first Conv, as [filters, channels, the rest].
struct FirstWeight {
  Tensor tensor;
  int64_t filters;
  int64_t channels;
  int64_t area;
};

std::optional<FirstWeight> FirstWeightOf(const Match& m) {
  const Tensor tensor = *m["w"]->constant();
  if (tensor.type() != DataType::kFloat || tensor.rank() < 3 || tensor.byte_size() == 0 ||
      tensor.byte_size() > kMaxFirstWeightBytes || m.node().Int("group", 1) != 1 ||
      !m.liveness().HasOneReader(*m["w"]) || !IsPreparedInput(m["x"]) ||
      m.facts(m["x"]).rank() != std::ssize(tensor.dims()) ||
      m.facts(m["x"]).size(1) != tensor.dims()[1] ||
      m.facts(m["x"]).dims != m.facts(m["prepared"]).dims) {
    return std::nullopt;
  }
  return FirstWeight{tensor, tensor.dims()[0], tensor.dims()[1],
                     static_cast<int64_t>(*ElementCount(tensor.dims().subspan(2)))};
}

// The values of a constant that varies only with the channel.
std::optional<Floats> ForEachChannel(const Match& m, const FirstWeight& weight) {
  const std::optional<Floats> values = m.reader().FloatsOf(m["c"]);
  if (values && values->size() == 1) return Floats(weight.channels, values->front());
  const bool varies = values && std::ssize(*values) == weight.channels &&
                      m.facts(m["c"]).size(1 - std::ssize(weight.tensor.dims())) == weight.channels;
  return varies ? values : std::nullopt;
}

bool TakeWeight(Match& m, const FirstWeight& weight, PayloadPtr payload) {
  m.node().set_input(0, m["x"]);
  m.node().set_input(
      1, m.Constant("weight", weight.tensor.With(DataType::kFloat, std::move(payload))));
  return true;
}

bool ScaleOfInput(Match& m) {
  const std::optional<FirstWeight> weight = FirstWeightOf(m);
  const std::optional<Floats> values = weight ? ForEachChannel(m, *weight) : std::nullopt;
  if (!values) return false;
  const Floats largest =
      m.reader().Take(MaxMagnitudes({&weight->tensor.payload(), 1}, Execution()));
  std::vector<double> factors;
  for (const double value : *values) {
    factors.push_back(m.producer("prepared").is("Div") ? 1 / value : value);
    if (largest.empty() || !std::isnormal(static_cast<float>(largest.front() * factors.back()))) {
      return false;
    }
  }
  const ChannelLayout layout = {static_cast<uint64_t>(weight->area), factors.size(),
                                weight->tensor.byte_size()};
  return TakeWeight(m, *weight, ScaledPayload(weight->tensor.payload(), layout, factors));
}

bool OrderOfChannels(Match& m) {
  const std::optional<FirstWeight> weight = FirstWeightOf(m);
  const std::optional<Ints> order = m.reader().IntsOf(m["c"]);
  if (!weight || !order) return false;
  Ints sorted = *order;
  std::ranges::sort(sorted);
  const uint64_t run = weight->area * sizeof(float);
  if (sorted.front() != 0 || sorted.back() != weight->channels - 1 ||
      std::ranges::adjacent_find(sorted) != sorted.end() || run * order->size() > kBlockBytes) {
    return false;
  }
  const auto reorder = [run, order = *order](uint64_t, std::span<const char> from,
                                             std::span<char> to) {
    for (size_t at = 0; at * run < from.size(); ++at) {
      const size_t channel = at % order.size();
      std::memcpy(&to[(at - channel + order[channel]) * run], &from[at * run], run);
    }
    return absl::OkStatus();
  };
  return TakeWeight(
      m, *weight,
      MappedPayload(weight->tensor.payload(), run * order->size(), run * order->size(), reorder));
}

bool ShiftOfInput(Match& m) {
  const Ints pads = m.node().Ints("pads");
  const bool is_padded =
      pads != Ints(pads.size(), 0) || m.node().String("auto_pad", "").starts_with("SAME");
  const std::optional<FirstWeight> weight = FirstWeightOf(m);
  const std::optional<Floats> shift = weight ? ForEachChannel(m, *weight) : std::nullopt;
  if (!shift || !m.Requires(!is_padded, "the Conv pads, and the padding is not shifted")) {
    return false;
  }
  std::optional<Floats> bias =
      m.input(2) != nullptr ? m.reader().FloatsOf(m.input(2)) : Floats(weight->filters);
  if (!bias || std::ssize(*bias) != weight->filters) return false;
  Floats filter(weight->channels * weight->area);
  const std::span bytes(reinterpret_cast<char*>(filter.data()), filter.size() * sizeof(float));
  for (uint64_t index = 0; float& entry : *bias) {
    m.reader().Fail(weight->tensor.payload()->Read(index++ * bytes.size(), bytes));
    double sum = 0;
    for (size_t i = 0; i < filter.size(); ++i) {
      sum += double{filter[i]} * (*shift)[i / weight->area];
    }
    entry = static_cast<float>(entry + (m.producer("prepared").is("Sub") ? -sum : sum));
    if (!std::isfinite(entry)) return false;
  }
  m.node().set_input(0, m["x"]);
  m.node().set_input(2, m.Constant("bias", Tensor::FloatList(*bias)));
  return true;
}

void FusePreprocessing(Rewriter& rewriter) {
  const auto conv_of = [](std::string_view step) {
    return absl::StrCat(
        "Conv<auto_pad, pads, kernel_shape, strides, dilations, group>(prepared=", step, ", #w)");
  };
  rewriter.Add("preprocessing_fused", conv_of("Mul|Div(x, #c)"), ScaleOfInput);
  rewriter.Add("preprocessing_fused", conv_of("Gather<axis=1>(x, #c)"), OrderOfChannels);
  rewriter.Add("preprocessing_fused", conv_of("Add|Sub(x, #c)"), ShiftOfInput);
}

}  // namespace

PassDescriptor FusePreprocessingPass() {
  return {
      .name = "fuse_preprocessing",
      .summary = "Fold what is done to the channels of an input into the first Conv.",
      .details =
          "A scale and a new order of the channels go into the weights of a float32 Conv without "
          "groups. A shift goes into its bias, unless it pads.",
      .reads_weights = true,
      .add_rules = FusePreprocessing,
  };
}

}  // namespace onnxmill
