#include "passes/bridge/lone_node.h"

#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#include "onnx/defs/schema.h"
#include "passes/bridge/exceptions.h"
#include "passes/bridge/runtime.h"
#include "passes/ir/graph.h"
#include "passes/ir/opsets.h"

namespace onnxmill {
namespace {

// An operator that has not changed since is loaded at this opset, so that it also runs when the
// model is newer than ONNX Runtime.
constexpr int64_t kSettledOpset = 21;
constexpr size_t kMaxKernels = 128;

std::string InputName(size_t index) { return absl::StrCat("i", index); }

// The schema's own check lets an entry of a variadic list be omitted.
bool OmitsTooMuch(std::span<Value* const> values,
                  std::span<const onnx::OpSchema::FormalParameter> parameters) {
  if (values.empty() || parameters.back().GetOption() != onnx::OpSchema::Variadic) return false;
  const size_t first = std::min(values.size(), parameters.size() - 1);
  return std::ranges::count(values.subspan(first), nullptr) > 0;
}

class Context final : public onnx::InferenceContext {
 public:
  Context(const onnx::NodeProto& node, std::span<const LoneInput> inputs)
      : node_(node), inputs_(inputs), outputs_(node.output_size()) {}

  std::vector<onnx::TypeProto> TakeOutputs() { return std::move(outputs_); }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto found = std::ranges::find(node_.attribute(), name, &onnx::AttributeProto::name);
    return found != node_.attribute().end() ? &*found : nullptr;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return index < inputs_.size() && inputs_[index].type.has_tensor_type() ? &inputs_[index].type
                                                                           : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    return index < inputs_.size() && inputs_[index].data ? &*inputs_[index].data : nullptr;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override {
    return nullptr;
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override {
    return nullptr;
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override {
    return nullptr;
  }

 private:
  const onnx::NodeProto& node_;
  std::span<const LoneInput> inputs_;
  std::vector<onnx::TypeProto> outputs_;
};

}  // namespace

std::optional<LoneNode> LoneNode::Of(const Node& node) {
  const int64_t opset = node.graph().opset();
  const onnx::OpSchema* schema =
      IsDefaultDomain(node.domain())
          ? onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset))
          : nullptr;
  if (schema == nullptr) return std::nullopt;

  LoneNode lone(*schema, opset);
  onnx::NodeProto& proto = lone.proto_;
  proto.set_op_type(node.op_type());
  for (size_t given = 0; const Value* input : node.inputs()) {
    proto.add_input(input != nullptr ? InputName(given++) : "");
  }
  for (const Value* output : node.outputs()) {
    proto.add_output(output != nullptr ? absl::StrCat("o", proto.output_size()) : "");
  }
  for (const Attribute& attribute : node.attributes()) {
    if (attribute.is_reference()) return std::nullopt;
    onnx::AttributeProto& copy = *proto.add_attribute() = attribute.proto;
    if (copy.has_t() && !attribute.tensors.front().is_big() &&
        !attribute.tensors.front().WriteInline(*copy.mutable_t()).ok()) {
      return std::nullopt;
    }
  }
  if (ThrownBy([&] { schema->Verify(proto); }) || OmitsTooMuch(node.inputs(), schema->inputs()) ||
      OmitsTooMuch(node.outputs(), schema->outputs())) {
    return std::nullopt;
  }
  return lone;
}

std::optional<std::vector<onnx::TypeProto>> LoneNode::Infer(
    std::span<const LoneInput> inputs) const {
  Context context(proto_, inputs);
  const bool suits = !ThrownBy([&] {
    if (schema_->has_type_and_shape_inference_function()) {
      schema_->GetTypeAndShapeInferenceFunction()(context);
    }
    // This also fills in the element types that follow from the schema alone.
    schema_->CheckInputOutputType(context);
  });
  return suits ? std::optional(context.TakeOutputs()) : std::nullopt;
}

absl::StatusOr<std::vector<Tensor>> Kernel::Run(std::span<const Tensor> inputs) const {
  std::vector<NamedTensor> named;
  for (const Tensor& input : inputs) named.push_back({InputName(named.size()), input});
  ABSL_ASSIGN_OR_RETURN(std::vector<RuntimeOutput> results, session_->Run(named));
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (RuntimeOutput& result : results) {
    if (result.parts.size() != 1) return Error(Reason::kCannotConvert, "a result is not a tensor.");
    outputs.push_back(std::move(result.parts.front()));
  }
  return outputs;
}

absl::StatusOr<Kernel> Evaluator::Load(const LoneNode& node, std::span<const Tensor> inputs) {
  const int64_t opset =
      std::max<int64_t>(node.schema_->since_version(), std::min(node.opset_, kSettledOpset));
  onnx::ModelProto model;
  model.set_ir_version(IrVersionOfOpset(opset));
  model.add_opset_import()->set_version(opset);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("lone");
  *graph.add_node() = node.proto_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(InputName(i));
    input.mutable_type()->mutable_tensor_type()->set_elem_type(static_cast<int>(inputs[i].type()));
  }
  for (const std::string& output : node.proto_.output()) {
    if (!output.empty()) graph.add_output()->set_name(output);
  }

  std::string bytes = model.SerializeAsString();
  if (const auto found = kernels_.find(bytes); found != kernels_.end()) return found->second;
  if (kernels_.size() == kMaxKernels) kernels_.clear();
  absl::StatusOr<RuntimeSession> session = RuntimeSession::Load(bytes);
  absl::StatusOr<Kernel>& kernel = kernels_[std::move(bytes)];
  if (!session.ok()) return kernel = session.status();
  return kernel = Kernel(std::make_shared<RuntimeSession>(*std::move(session)));
}

}  // namespace onnxmill
