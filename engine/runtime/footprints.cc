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

// A score for each head, query and key. Sequences are [batch, length, ...] or, with four axes,
// [batch, heads, length, size].
uint64_t BytesOfScores(const Node& node, const Analysis& analysis) {
  const auto length_of = [&](const Value* value) {
    const Facts& facts = analysis.Of(value);
    const bool is_a_sequence = facts.rank() >= 3 && !value->stored();
    return is_a_sequence ? facts.size(facts.rank() == 4 ? 2 : 1).value_or(0) : 0;
  };
  int64_t keys = 0;
  for (const auto& values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) keys = std::max(keys, length_of(value));
  }
  const Facts& query = analysis.Of(node.optional_input(0));
  const int64_t heads = query.rank() == 4 ? query.size(1).value_or(1)
                                          : node.Int("num_heads", node.Int("q_num_heads", 1));
  const Ints dims = {query.size(0).value_or(1), heads, length_of(node.optional_input(0)), keys};
  return BytesAtRunTime(DataType::kFloat, ElementCount(dims).value_or(0));
}

uint64_t WorkingBytes(const Node& node, const Analysis& analysis, const Footprints& known) {
  // It also brings its inputs into another layout.
  if (Has(node, kAttends)) {
    return BytesOfScores(node, analysis) + (2 * known.Of(node.optional_input(0)));
  }
  if (!Has(node, kRestoresWeight)) return 0;
  return BytesAtRunTime(DataType::kFloat,
                        ElementCount(Ints{node.Int("K", 0), node.Int("N", 0)}).value_or(0));
}

}  // namespace

void Footprints::Include(Footprints other) {
  for (const auto& [value, size] : other.bytes) bytes[value] = std::max(bytes[value], size);
  for (const auto& [node, size] : other.working) working[node] = std::max(working[node], size);
  containers.merge(other.containers);
  multiply_adds.merge(other.multiply_adds);
}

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
    if (const uint64_t bytes = WorkingBytes(*node, analysis, footprints)) {
      footprints.working[node] = bytes;
    }
    if (!Has(*node, kAppliesWeights)) continue;
    if (const auto count = MultiplyAddsOf(*node, analysis)) footprints.multiply_adds[node] = *count;
  }
  ABSL_RETURN_IF_ERROR(reader.status());
  return footprints;
}

}  // namespace onnxmill
