#include "engine/runtime/footprints.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/analysis/workload.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// So that no sum of sizes overflows.
constexpr uint64_t kMostBytes = uint64_t{1} << 44;

// Gives a model's inputs the sizes of a sample for as long as it lives, and so the records that use
// their names.
class SampleSizes {
 public:
  SampleSizes(Graph& graph, const Feeds& feeds) {
    absl::flat_hash_map<std::string_view, const Tensor*> given;
    for (const NamedValue& feed : feeds) {
      if (feed.parts.size() == 1) given[feed.name] = &feed.parts.front();
    }
    absl::flat_hash_map<std::string, int64_t> sizes;
    for (Declaration& input : graph.declarations(Role::kInput)) {
      const Tensor* tensor = given[input.value->name()];
      if (tensor == nullptr || !input.proto.type().has_tensor_type()) continue;
      onnx::TensorShapeProto& shape = *Save(input).mutable_tensor_type()->mutable_shape();
      for (int axis = 0; std::cmp_less(axis, tensor->rank()); ++axis) {
        DeclaredDim& dim = axis < shape.dim_size() ? *shape.mutable_dim(axis) : *shape.add_dim();
        if (!SymbolOf(dim).empty()) sizes[dim.dim_param()] = tensor->dims()[axis];
        dim.set_dim_value(tensor->dims()[axis]);
      }
    }
    for (const Role role : {Role::kValueInfo, Role::kOutput}) {
      for (Declaration& record : graph.declarations(role)) {
        if (ShapeOf(&record.proto.type()) == nullptr) continue;
        for (DeclaredDim& dim : *MutableShape(Save(record))->mutable_dim()) {
          if (sizes.contains(dim.dim_param())) dim.set_dim_value(sizes[dim.dim_param()]);
        }
      }
    }
  }
  SampleSizes(const SampleSizes&) = delete;
  SampleSizes& operator=(const SampleSizes&) = delete;
  ~SampleSizes() {
    for (auto& [type, old] : saved_) type->Swap(&old);
  }

 private:
  onnx::TypeProto& Save(Declaration& declaration) {
    return *saved_.emplace_back(declaration.proto.mutable_type(), declaration.proto.type()).first;
  }

  std::vector<std::pair<onnx::TypeProto*, onnx::TypeProto>> saved_;
};

uint64_t BytesAtRunTime(DataType type, uint64_t elements) {
  // The CPU provider computes on a float32 copy.
  const uint64_t copies = type == DataType::kFloat16 ? 3 : 1;
  return std::min(copies * RawSize(type, std::min(elements, kMostBytes)), kMostBytes);
}

uint64_t GuessFromInputs(const Node& node, const Facts& facts, const Analysis& analysis,
                         const Footprints& known) {
  const Value* first = node.optional_input(0);
  const int64_t from = analysis.Of(first).size(-1).value_or(node.Int("K", 0));
  const int64_t to = facts.size(-1).value_or(node.Int("N", 0));
  if (from > 0 && to > 0 && Has(node, kAppliesWeights)) {
    return std::min(known.Of(first) / from, kMostBytes / to) * to;
  }
  uint64_t largest = 0;
  for (const Value* input : node.inputs()) {
    if (input != nullptr && !input->stored()) largest = std::max(largest, known.Of(input));
  }
  return Has(node, kReadsOnlyDims) ? 0 : largest;
}

}  // namespace

absl::StatusOr<Footprints> EstimateFootprints(const Model& model, const Feeds& feeds,
                                              uint64_t budget) {
  const SampleSizes sizes(model.graph(), feeds);
  ConstantReader reader;
  const Analysis analysis = Analysis::OfModel(model, reader, Hints::kShapes);
  Footprints footprints;
  const auto add = [&](const Value& value) {
    const Facts& facts = analysis.Of(&value);
    if (facts.container != nullptr) ClearShape(footprints.containers[&value] = *facts.container);
    const std::optional<Tensor> stored = value.stored();
    const std::optional<Ints> dims = facts.fixed_dims();
    uint64_t bytes = 0;
    if (stored) {
      bytes = BytesAtRunTime(stored->type(), *ElementCount(stored->dims()));
    } else if (dims) {
      bytes =
          BytesAtRunTime(facts.type.value_or(DataType::kFloat), ElementCount(*dims).value_or(0));
    } else if (value.producer() != nullptr) {
      bytes =
          std::min(GuessFromInputs(*value.producer(), facts, analysis, footprints), budget / 16);
    }
    footprints.bytes[&value] = bytes;
  };
  for (const Graph* graph : model.graph().WithSubgraphs()) {
    for (const Value* value : graph->values()) {
      if (value->producer() == nullptr) add(*value);
    }
  }
  for (const Node* node : model.graph().NodesInOrder()) {
    for (const Value* output : node->outputs()) {
      if (output != nullptr) add(*output);
    }
    if (!Has(*node, kAppliesWeights)) continue;
    if (const auto count = MultiplyAddsOf(*node, analysis)) footprints.multiply_adds[node] = *count;
  }
  ABSL_RETURN_IF_ERROR(reader.status());
  return footprints;
}

}  // namespace onnxmill
