#include "passes/versions/rewrite.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"

namespace onnxmill {

namespace {

std::string_view HintFor(const Value* value) {
  return value != nullptr && value->is_overridable()
             ? ", not a default: put remove_initializer_from_input first"
             : "";
}

}  // namespace

void Rewrite::Warn(std::string_view doubt) const {
  context_.Warn(absl::StrCat(node_.Describe(), " crosses opset ", version_, ": ", doubt, "."));
}

absl::StatusOr<int64_t> Rewrite::Rank(size_t input_index) const {
  if (const std::optional<int64_t> rank = types().Rank(input(input_index))) return *rank;
  return Refuse("the rank of its input is not known");
}

absl::StatusOr<DataType> Rewrite::ElementType() const {
  if (const std::optional<DataType> type = types().ElementType(input(0))) return *type;
  // The operators that ask keep their input's type.
  if (const std::optional<DataType> type = types().ElementType(node_.optional_output(0))) {
    return *type;
  }
  return Refuse("the type of its input is not known");
}

absl::StatusOr<std::vector<int64_t>> Rewrite::Ints(size_t index, std::string_view what) const {
  if (auto values = ConstantInts(input(index))) return *std::move(values);
  return Refuse("its ", what, " must be a constant of integers", HintFor(input(index)));
}

absl::StatusOr<std::vector<float>> Rewrite::Floats(size_t index, std::string_view what) const {
  if (auto values = ConstantFloats(input(index))) return *std::move(values);
  return Refuse("its ", what, " must be a constant that float32 holds", HintFor(input(index)));
}

bool Rewrite::IsEmpty(size_t index) const {
  if (input(index) == nullptr) return true;
  const std::optional<Tensor> tensor = input(index)->constant();
  return tensor && ElementCount(tensor->dims()) == 0;
}

std::string Rewrite::NameFor(std::string_view role) const {
  const Value* output = node_.optional_output(0);
  return absl::StrCat(output != nullptr ? output->name() : node_.op_type(), "_",
                      absl::AsciiStrToLower(role));
}

Value* Rewrite::Constant(std::string_view role, const Tensor& tensor) const {
  context_.Count("constants_added");
  Value& value = node_.graph().AddConstant(NameFor(role), tensor);
  state_.types.Set(value, InfoFor(tensor).type());
  return &value;
}

Value* Rewrite::Constant(std::string_view role, std::span<const int64_t> values) const {
  return Constant(role, Tensor::IntList(values));
}

absl::StatusOr<Value*> Rewrite::Scalar(std::string_view role, float value) const {
  ABSL_ASSIGN_OR_RETURN(const DataType type, ElementType());
  if (const std::optional<Tensor> scalar = Tensor::Scalar(type, value)) {
    return Constant(role, *scalar);
  }
  return Refuse("there is no rule for ", InfoOf(type).name);
}

void Rewrite::SetInput(size_t index, Value* value) const {
  Value* old = input(index);
  node_.set_input(index, value);
  if (old == nullptr || old->is_used() || !old->is_constant()) return;
  if (old->producer() != nullptr) return old->graph().RemoveNode(*old->producer());
  // A subgraph's signature stays, even where IR 3 put an initializer into it.
  if (!old->is_input() || old->graph().parent() == nullptr) old->graph().RemoveInitializer(*old);
}

void Rewrite::KeepInputs(size_t count) const {
  for (size_t i = count; i < node_.inputs().size(); ++i) SetInput(i, nullptr);
  node_.KeepInputs(count);
}

absl::Status Rewrite::KeepOutputs(size_t count) const {
  for (size_t i = count; i < node_.outputs().size(); ++i) {
    const Value* output = node_.outputs()[i];
    if (output != nullptr && output->is_used()) {
      return Refuse("its output ", i, " is used, and does not mean the same on the other side");
    }
  }
  node_.KeepOutputs(count);
  return absl::OkStatus();
}

Node& Rewrite::Before(std::string_view op_type, std::initializer_list<Value*> inputs) const {
  context_.Count("nodes_added");
  Graph& graph = node_.graph();
  return graph.InsertNode(&node_, op_type, inputs, {&graph.NewValue(NameFor(op_type))});
}

Node& Rewrite::After(std::string_view op_type, std::initializer_list<Value*> more) const {
  context_.Count("nodes_added");
  Graph& graph = node_.graph();
  Value* result = node_.optional_output(0);
  Value& between = graph.NewValue(NameFor(node_.op_type()));
  node_.set_output(0, &between);
  Node& added = graph.InsertNode(graph.node_after(node_), op_type, {&between}, {result});
  for (Value* value : more) added.set_input(added.inputs().size(), value);
  return added;
}

}  // namespace onnxmill
