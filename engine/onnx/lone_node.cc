#include "engine/onnx/lone_node.h"

#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#include "engine/ir/graph.h"
#include "engine/onnx/disputes.h"
#include "engine/onnx/exceptions.h"
#include "onnx/defs/schema.h"

namespace onnxmill {
namespace {

// The schema's own check lets an entry of a variadic list be omitted.
bool OmitsTooMuch(std::span<Value* const> values,
                  std::span<const onnx::OpSchema::FormalParameter> parameters) {
  if (values.empty() || parameters.back().GetOption() != onnx::OpSchema::Variadic) return false;
  const size_t first = std::min(values.size(), parameters.size() - 1);
  return std::ranges::count(values.subspan(first), nullptr) > 0;
}

class LoneContext final : public onnx::InferenceContext, private onnx::GraphInferencer {
 public:
  LoneContext(const onnx::NodeProto& node, std::span<const LoneInput> inputs,
              LoneNode::InferSubgraph infer_subgraph)
      : node_(node),
        inputs_(inputs),
        infer_subgraph_(infer_subgraph),
        outputs_(node.output_size()) {}

  std::vector<onnx::TypeProto> TakeOutputs() { return std::move(outputs_); }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto found = std::ranges::find(node_.attribute(), name, &onnx::AttributeProto::name);
    return found != node_.attribute().end() ? &*found : nullptr;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return index < inputs_.size() && IsComplete(inputs_[index].type) ? &inputs_[index].type
                                                                     : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    return index < inputs_.size() && inputs_[index].data ? &*inputs_[index].data : nullptr;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& name) override {
    subgraph_ = name;
    return this;
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override {
    return nullptr;
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override {
    return nullptr;
  }

 private:
  std::vector<const onnx::TypeProto*> doInferencing(
      const std::vector<const onnx::TypeProto*>& input_types,
      const std::vector<const onnx::TensorProto*>& /*input_data*/) override {
    subgraph_outputs_ = infer_subgraph_(subgraph_, input_types);
    std::vector<const onnx::TypeProto*> types;
    types.reserve(subgraph_outputs_.size());
    for (const onnx::TypeProto& type : subgraph_outputs_) types.push_back(&type);
    return types;
  }

  const onnx::NodeProto& node_;
  std::span<const LoneInput> inputs_;
  LoneNode::InferSubgraph infer_subgraph_;
  std::string subgraph_;  // The one that was asked for last.
  std::vector<onnx::TypeProto> subgraph_outputs_;
  std::vector<onnx::TypeProto> outputs_;
};

}  // namespace

std::string LoneNode::InputName(size_t place) { return absl::StrCat("i", place); }

absl::StatusOr<std::optional<LoneNode>> LoneNode::Of(const Node& node, BindAttribute bind) {
  const std::optional<Schema> found = Schema::Of(node);
  if (!found) return std::nullopt;
  const onnx::OpSchema* schema = found->schema_;
  LoneNode lone(*found);
  onnx::NodeProto& proto = lone.proto_;
  proto.set_op_type(node.op_type());
  for (size_t given = 0; const Value* input : node.inputs()) {
    proto.add_input(input != nullptr ? InputName(given++) : "");
  }
  for (const Value* output : node.outputs()) {
    proto.add_output(output != nullptr ? absl::StrCat("o", proto.output_size()) : "");
  }
  for (const Attribute& own : node.attributes()) {
    const Attribute* attribute = bind(own);
    if (attribute == nullptr) continue;
    if (attribute->is_reference()) return std::nullopt;
    onnx::AttributeProto& copy = *proto.add_attribute() = attribute->proto;
    copy.set_name(own.name());
    if (!copy.has_t()) continue;
    const Tensor& tensor = attribute->tensors.front();
    *copy.mutable_t() = tensor.header();
    if (!tensor.is_big()) ABSL_RETURN_IF_ERROR(tensor.WriteInline(*copy.mutable_t()));
  }
  if (ThrownBy([&] { schema->Verify(proto); }) || OmitsTooMuch(node.inputs(), schema->inputs()) ||
      OmitsTooMuch(node.outputs(), schema->outputs())) {
    return std::nullopt;
  }
  return lone;
}

std::optional<LoneNode::Inferred> LoneNode::Infer(std::span<const LoneInput> inputs,
                                                  InferSubgraph infer_subgraph) const {
  const onnx::OpSchema& schema = *schema_.schema_;
  LoneContext context(proto_, inputs, infer_subgraph);
  const onnx::OpSchema* later = SchemaForNegativeAxes(schema, context);
  bool is_disputed = later != nullptr;
  const bool suits = !ThrownBy([&] {
    (later != nullptr ? *later : schema).GetTypeAndShapeInferenceFunction()(context);
    // This also fills in the element types that follow from the schema alone.
    schema.CheckInputOutputType(context);
    is_disputed |= ForgetDisputedSizes(schema, context);
  });
  return suits ? std::optional(Inferred{context.TakeOutputs(), is_disputed}) : std::nullopt;
}

}  // namespace onnxmill
