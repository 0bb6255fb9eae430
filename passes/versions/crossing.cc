#include "passes/versions/crossing.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/onnx/definitions.h"
#include "engine/operators/traits.h"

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

void Crossing::Warn(std::string_view doubt) const {
  conversion_.context.Note("nodes_in_doubt");
  if (!conversion_.doubts.emplace(doubt).second) return;
  conversion_.context.Warn(
      absl::StrCat(node().Describe(), " crosses opset ", version_, ": ", doubt, "."));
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
  std::vector<onnx::TypeProto> types;
  for (const Value* input : node().inputs()) types.push_back(ToProto(facts(input)));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> body, DefinitionOf(node(), version_, types));
  if (body == nullptr) return refusal;

  const std::vector<Value*> parameters = body->inputs();
  std::vector<Value*> results = body->outputs();
  body->UndeclareIf(Role::kInput, [](const Declaration&) { return true; });
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (input(i) != nullptr) parameters[i]->MoveUsesTo(*input(i));
  }
  uncrossed_ = body->NodesInOrder();
  graph().Absorb(*body, node());
  conversion_.names_may_clash = true;

  SetOpset(graph(), version_);
  std::vector<Value*> made;
  for (Node* added : uncrossed_) {
    if (&added->graph() != &graph()) continue;
    analysis().Extend(*added);
    // ONNX Runtime does not load a Cast of float16 to float16.
    const std::optional<DataType> type = facts(added->optional_input(0)).type;
    if (Has(*added, kCasts) && type && type == facts(added->output()).type) {
      Become(*added, "Identity", {added->inputs().front()});
    }
    made.insert(made.end(), added->outputs().begin(), added->outputs().end());
  }
  SetOpset(graph(), version_ - 1);
  ForwardAll(results);
  Release(std::move(made));
  conversion_.context.Count("nodes_added",
                            std::ranges::count(uncrossed_, false, &Node::is_removed));
  return absl::OkStatus();
}

}  // namespace onnxmill
