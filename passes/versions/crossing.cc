#include "passes/versions/crossing.h"

#include <algorithm>
#include <utility>

#include "engine/rewrite/decomposition.h"

namespace onnxmill {

namespace {

std::string_view HintFor(const Value* value) {
  return value != nullptr && value->is_overridable()
             ? ", not a default: put remove_initializer_from_input first"
             : "";
}

}  // namespace

void SetOpset(Graph& graph, int64_t version) {
  for (onnx::OperatorSetIdProto& import : graph.imports()) {
    if (IsDefaultDomain(import.domain())) import.set_version(version);
  }
}

absl::StatusOr<int64_t> Crossing::Rank(size_t input_index) const {
  if (const std::optional<int64_t> rank = facts(input(input_index)).rank()) return *rank;
  return Refuse("the rank of its input is not known");
}

absl::StatusOr<Ints> Crossing::ConstantInts(size_t index, std::string_view what) const {
  if (auto values = reader().IntsOf(input(index))) return *std::move(values);
  if (auto values = facts(input(index)).ints()) return *std::move(values);
  return Refuse("its ", what, " must be a constant of integers", HintFor(input(index)));
}

absl::StatusOr<Floats> Crossing::ConstantFloats(size_t index, std::string_view what) const {
  if (auto values = reader().FloatsOf(input(index))) return *std::move(values);
  return Refuse("its ", what, " must be a constant that float32 holds", HintFor(input(index)));
}

bool Crossing::IsEmpty(size_t index) const {
  if (input(index) == nullptr) return true;
  const std::optional<Tensor> tensor = input(index)->constant();
  return tensor && ElementCount(tensor->dims()) == 0;
}

absl::Status Crossing::KeepOutputs(size_t count) const {
  for (size_t i = count; i < node().outputs().size(); ++i) {
    if (liveness().IsNeeded(node().outputs()[i])) {
      return Refuse("its output ", i, " is used, and does not mean the same on the other side");
    }
  }
  node().KeepOutputs(count);
  return absl::OkStatus();
}

absl::Status Crossing::UseDefinition(absl::Status refusal) {
  SetOpset(graph(), version_);
  ABSL_ASSIGN_OR_RETURN(std::optional<std::vector<Node*>> nodes, InlineDefinition(*this));
  SetOpset(graph(), version_ - 1);
  if (!nodes) return refusal;
  uncrossed_ = *std::move(nodes);
  conversion_.names_may_clash = true;
  conversion_.context.Count("nodes_added",
                            std::ranges::count(uncrossed_, false, &Node::is_removed));
  return absl::OkStatus();
}

}  // namespace onnxmill
