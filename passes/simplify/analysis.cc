#include "passes/simplify/analysis.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "passes/bridge/lone_node.h"
#include "passes/ir/operands.h"
#include "passes/ir/value_types.h"
#include "passes/simplify/operator_facts.h"

namespace onnxmill {
namespace {

Facts FactsOf(const Tensor& tensor) {
  Facts facts = {.type = tensor.type()};
  if (tensor.rank() > kMaxDims) return facts;
  facts.dims.emplace(tensor.dims().begin(), tensor.dims().end());
  if (ElementCount(tensor.dims()) <= kMaxDims) {
    if (const auto ints = tensor.ReadInts()) facts.content.emplace(ints->begin(), ints->end());
  }
  return facts;
}

// To libonnx, an expression is a symbol that is named by its id.
void ToProto(const Facts& facts, onnx::TypeProto& type) {
  if (!facts.type) return;
  type.mutable_tensor_type()->set_elem_type(static_cast<int>(*facts.type));
  if (!facts.dims) return;
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const Dim dim : *facts.dims) {
    if (dim.is_number()) shape.add_dim()->set_dim_value(*dim.number());
    if (!dim.is_number()) shape.add_dim()->set_dim_param(absl::StrCat(dim.id()));
  }
}

}  // namespace

std::optional<Tensor> KnownTensor(const Facts& facts) {
  const std::optional<std::vector<int64_t>> ints = facts.ints();
  if (!ints) return std::nullopt;
  std::string bytes;
  for (const int64_t& number : *ints) {
    bytes.append(reinterpret_cast<const char*>(&number), RawSize(*facts.type, 1));
  }
  return Tensor(*facts.type, *facts.fixed_dims(), MemoryPayload(std::move(bytes)));
}

const Facts& Analysis::Of(const Value* value) {
  if (value == nullptr) return nothing_;
  if (const auto found = facts_.find(value); found != facts_.end()) return found->second;
  const std::optional<Tensor> tensor = value->constant();
  return tensor ? facts_[value] = FactsOf(*tensor) : nothing_;
}

Facts Analysis::Declared(const Value& value, bool with_sizes) {
  Facts facts;
  const Declaration* declaration =
      value.is_input() ? value.declaration(Role::kInput)
                       : (value.declarations().empty() ? nullptr : value.declarations().front());
  if (declaration == nullptr) return facts;
  const onnx::TypeProto::Tensor& type = declaration->proto.type().tensor_type();
  facts.type = ToDataType(type.elem_type());
  if (!facts.type || !type.has_shape() || type.shape().dim_size() > kMaxDims) return facts;
  // Some exporters write an empty shape for an unknown one.
  if (!with_sizes && type.shape().dim().empty()) return facts;
  facts.dims.emplace();
  for (const auto& dim : type.shape().dim()) {
    if (with_sizes && FixedSize(dim)) {
      facts.dims->emplace_back(dim.dim_value());
    } else {
      facts.dims->push_back(with_sizes && IsSymbol(dim.dim_param())
                                ? algebra_.Named(dim.dim_param())
                                : algebra_.Unknown());
    }
  }
  return facts;
}

void Analysis::Enter(const Graph& graph) {
  for (const Value* input : graph.inputs()) {
    if (!input->is_constant()) facts_[input] = Declared(*input, &graph == &graph.model().graph());
  }
}

Facts Analysis::FromProto(const onnx::TypeProto& type) {
  Facts facts = {.type = ToDataType(type.tensor_type().elem_type())};
  const onnx::TensorShapeProto& shape = type.tensor_type().shape();
  if (!type.tensor_type().has_shape() || shape.dim_size() > kMaxDims) return facts;
  facts.dims.emplace().reserve(shape.dim_size());
  for (const auto& dim : shape.dim()) {
    if (uint32_t id = 0; absl::SimpleAtoi(dim.dim_param(), &id)) {
      facts.dims->push_back(Dim::WithId(id));
    } else {
      facts.dims->push_back(FixedSize(dim) ? dim.dim_value() : algebra_.Unknown());
    }
  }
  return facts;
}

std::optional<std::vector<Facts>> Analysis::InferStandard(const Node& node) {
  const std::optional<LoneNode> lone = LoneNode::Of(node);
  if (!lone || !node.header().device_configurations().empty()) return std::nullopt;

  std::vector<LoneInput> inputs(node.inputs().size());
  bool can_ask = node.subgraphs().empty();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* input = node.inputs()[i];
    if (input == nullptr) continue;
    const Facts& facts = Of(input);
    can_ask &= facts.type.has_value();
    ToProto(facts, inputs[i].type);
    if (!IsShapeOperand({const_cast<Node*>(&node), i})) continue;
    const std::optional<Tensor> data =
        input->is_constant() ? input->constant() : KnownTensor(facts);
    if (data && data->byte_size() <= kMiB && !data->WriteInline(inputs[i].data.emplace()).ok()) {
      inputs[i].data.reset();
    }
  }

  std::vector<Facts> outputs(node.outputs().size());
  if (can_ask) {
    const std::optional<std::vector<onnx::TypeProto>> types = lone->Infer(inputs);
    if (!types) {
      rejected_.push_back(&node);
      return std::nullopt;
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = FromProto((*types)[i]);
  }
  if ((can_ask || node.is("If")) && !outputs.empty()) {
    const OperatorFacts site = {node, *this, outputs};
    RefineDims(site);
    FollowContent(site);
  }
  return outputs;
}

void Analysis::Infer(const Node& node) {
  if (const Value* output = node.optional_output(0); output != nullptr && output->is_constant()) {
    if (node.outputs().size() > 1 || !node.inputs().empty()) unsound_.insert(&node);
    return;
  }
  std::optional<std::vector<Facts>> outputs = InferStandard(node);
  if (!outputs) unsound_.insert(&node);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Value* output = node.outputs()[i];
    if (output == nullptr) continue;
    Facts& facts = facts_[output];
    facts = outputs && (*outputs)[i].type ? std::move((*outputs)[i]) : Declared(*output, false);
  }
}

}  // namespace onnxmill
