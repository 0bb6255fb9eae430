#include "engine/runtime/constant_evaluator.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "engine/analysis/parameters.h"
#include "engine/operators/traits.h"
#include "engine/tensor/mapped_payload.h"

namespace onnxmill {
namespace {

constexpr uint64_t kMaxBytesInMemory = 4 * kKiB;
// A client may keep weights of this size at home.
constexpr uint64_t kMinLargeBytes = 16 * kKiB;
// A Cast counts 1 towards a payload's depth. There is room for one transpose, since each of its
// bands would read the whole of another.
constexpr int kTransposeDepth = 4;
constexpr int kMaxDepth = (2 * kTransposeDepth) - 1;

// 0 for strings, and for types that pack several elements into a byte.
uint64_t WidthOf(std::optional<DataType> type) { return type ? InfoOf(*type).bits / 8 : 0; }

bool IsSmall(const Facts& facts) {
  const std::optional<Ints> dims = facts.fixed_dims();
  const uint64_t count = dims ? ElementCount(*dims).value_or(kMinLargeBytes) : kMinLargeBytes;
  return facts.type && count < kMinLargeBytes && RawSize(*facts.type, count) < kMinLargeBytes;
}

// An integer division by 0, or of the lowest integer by -1, stops the process.
absl::StatusOr<bool> MayTrap(const Node& node, std::span<const Tensor> inputs) {
  if (!node.is("Div") && !node.is("Mod")) return false;
  if (!IsInteger(inputs[1].type())) return false;
  const uint64_t width = WidthOf(inputs[1].type());
  const auto holds = [&](const Tensor& tensor, char low, char high) -> absl::StatusOr<bool> {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, tensor.payload()->ReadAll());
    const std::string element = std::string(width - 1, low) + high;
    for (size_t offset = 0; offset < bytes.size(); offset += width) {
      if (bytes.compare(offset, width, element) == 0) return true;
    }
    return false;
  };
  ABSL_ASSIGN_OR_RETURN(const bool has_zero, holds(inputs[1], '\0', '\0'));
  ABSL_ASSIGN_OR_RETURN(const bool has_minus_one, holds(inputs[1], '\xFF', '\xFF'));
  ABSL_ASSIGN_OR_RETURN(const bool has_lowest, holds(inputs[0], '\0', '\x80'));
  return has_zero || (has_minus_one && has_lowest);
}

// Runs a Cast on each block as it is read.
absl::StatusOr<PayloadPtr> CastPayload(const Kernel& cast, const Tensor& input, DataType to) {
  const DataType from = input.type();
  const auto map = [cast, from](uint64_t /*first*/, std::span<const char> block,
                                std::span<char> out) -> absl::Status {
    const std::array dims = {static_cast<int64_t>(block.size() / WidthOf(from))};
    const Tensor elements(from, dims, MemoryPayload({block.data(), block.size()}));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results, cast.Run({&elements, 1}));
    return results.front().payload()->Read(0, out);
  };
  PayloadPtr payload = MappedPayload(input.payload(), WidthOf(from), WidthOf(to), map);
  // If ONNX Runtime cannot do it, that has to show now and not when the model is written.
  std::array<char, 1> first{};
  ABSL_RETURN_IF_ERROR(payload->Read(0, first));
  return payload;
}

}  // namespace

bool ConstantEvaluator::IsLazy(const Node& node, const Analysis& analysis) {
  const Tensor input = *node.inputs()[0]->constant();
  const Facts& result = analysis.Of(node.optional_output(0));
  const std::optional<Ints> dims = result.fixed_dims();
  if (!dims || ElementCount(*dims) != ElementCount(input.dims())) return false;
  if (Has(node, kReshapes) || node.is("Identity")) return true;
  if (WidthOf(input.type()) == 0) return false;
  if (node.is("Transpose")) return PermOf(node, analysis).has_value();
  return node.is("Cast") && input.is_big() && WidthOf(result.type) != 0;
}

absl::StatusOr<PayloadPtr> ConstantEvaluator::Store(const Payload& payload) {
  if (payload.size() <= kMaxBytesInMemory) {
    ABSL_ASSIGN_OR_RETURN(std::string bytes, payload.ReadAll());
    return MemoryPayload(std::move(bytes));
  }
  return spill_.Copy(payload);
}

absl::StatusOr<PayloadPtr> ConstantEvaluator::Describe(const Node& node, const Tensor& input,
                                                       const Analysis& analysis) {
  PayloadPtr payload = input.payload();
  if (!node.is("Cast") && !node.is("Transpose")) return payload;
  const int depth = depths_.contains(payload) ? depths_[payload] : 0;
  const int step = node.is("Transpose") ? kTransposeDepth : 1;
  const bool is_too_deep = depth + step > kMaxDepth;
  if (is_too_deep) {
    ABSL_ASSIGN_OR_RETURN(payload, Store(*payload));
  }
  if (node.is("Transpose")) {
    ABSL_ASSIGN_OR_RETURN(payload, permuter_.Permute(payload, WidthOf(input.type()), input.dims(),
                                                     *PermOf(node, analysis), spill_));
  } else {
    ABSL_ASSIGN_OR_RETURN(const Kernel cast, kernels_.Load(node, {&input, 1}));
    ABSL_ASSIGN_OR_RETURN(payload, CastPayload(cast, input.With(input.type(), payload),
                                               *analysis.Of(node.output()).type));
  }
  if (payload->size() <= kMaxBytesInMemory) return Store(*payload);
  if (payload != input.payload()) depths_[payload] = (is_too_deep ? 0 : depth) + step;
  return payload;
}

absl::StatusOr<std::vector<Tensor>> ConstantEvaluator::Evaluate(const Node& node,
                                                                const Analysis& analysis) {
  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) inputs.push_back(*input->constant());
  }
  if (IsLazy(node, analysis)) {
    const Facts& result = analysis.Of(node.output());
    ABSL_ASSIGN_OR_RETURN(PayloadPtr payload, Describe(node, inputs.front(), analysis));
    return std::vector{Tensor(*result.type, *result.fixed_dims(), std::move(payload))};
  }
  ABSL_ASSIGN_OR_RETURN(const bool may_trap, MayTrap(node, inputs));
  if (may_trap) return Error(Reason::kCannotConvert, "the division has no result.");
  ABSL_ASSIGN_OR_RETURN(const Kernel kernel, kernels_.Load(node, inputs));
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> results, kernel.Run(inputs));
  for (Tensor& result : results) {
    ABSL_ASSIGN_OR_RETURN(PayloadPtr stored, Store(*result.payload()));
    result = result.With(result.type(), std::move(stored));
  }
  return results;
}

absl::StatusOr<std::optional<Tensor>> ConstantEvaluator::EvaluateIfSmall(const Node& node,
                                                                         const Analysis& analysis) {
  const auto is_at_hand = [&](const Value* input) {
    return input == nullptr || (input->is_constant() && IsSmall(analysis.Of(input)));
  };
  if (node.optional_input(0) == nullptr || node.outputs().size() != 1 ||
      !node.subgraphs().empty() || Has(node, kRandom) ||
      !IsSmall(analysis.Of(node.optional_output(0))) ||
      !std::ranges::all_of(node.inputs(), is_at_hand)) {
    return std::nullopt;
  }
  absl::StatusOr<std::vector<Tensor>> results = Evaluate(node, analysis);
  if (HasReason(results.status(), Reason::kCannotConvert)) return std::nullopt;
  ABSL_RETURN_IF_ERROR(results.status());
  return std::move(results->front());
}

}  // namespace onnxmill
