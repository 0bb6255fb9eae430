#include "engine/onnx/guarded_schemas.h"

#include <algorithm>
#include <array>
#include <exception>
#include <new>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/strings/match.h"
#include "engine/ir/types.h"
#include "engine/onnx/disputes.h"
#include "engine/onnx/proto_walk.h"
#include "engine/onnx/size_rules.h"
#include "files/onnx_fields.h"
#include "onnx/shape_inference/implementation.h"

namespace onnxmill {
namespace {

using onnx::shape_inference::DataValueMap;
using onnx::shape_inference::GraphInferenceContext;
using onnx::shape_inference::InferenceContextImpl;

// The longest vector of 64-bit integers that is not a placeholder. No shape is longer.
constexpr int64_t kMaxPropagatedLength = (kBigTensorBytes / sizeof(int64_t)) - 1;

using Names = absl::flat_hash_set<std::string_view>;

// Adds the names that `graph` reads and does not define.
void AddCaptures(onnx::GraphProto& graph, Names& captures) {
  Names read;
  for (const onnx::ValueInfoProto& output : graph.output()) read.insert(output.name());
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    read.insert(node.input().begin(), node.input().end());
    ForEachSubgraph(node, [&](onnx::GraphProto& inner) { AddCaptures(inner, read); });
  }
  for (const onnx::ValueInfoProto& input : graph.input()) read.erase(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer()) read.erase(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) read.erase(sparse.values().name());
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& output : node.output()) read.erase(output);
  }
  captures.merge(read);
}

// A fault inside a subgraph, which has been judged there and which its node must pass on.
class SubgraphFault final : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class CapturingInferencer final : public onnx::GraphInferencer {
 public:
  CapturingInferencer(onnx::GraphProto& graph, const InferenceContextImpl& node)
      : graph_(graph), outer_(*node.graphInferenceContext_), options_(node.options_) {}

  std::vector<const onnx::TypeProto*> doInferencing(
      const std::vector<const onnx::TypeProto*>& input_types,
      const std::vector<const onnx::TensorProto*>& input_data) override {
    Names captures;
    AddCaptures(graph_, captures);
    std::unordered_map<std::string, onnx::TypeProto*> types;
    DataValueMap data;
    const auto copy = [](const auto* from, const std::string& name, auto& to) {
      if (from == nullptr) return;
      if (const auto found = from->find(name); found != from->end()) to.insert(*found);
    };
    for (const std::string_view capture : captures) {
      const std::string name(capture);
      copy(outer_.outer_scope_value_types_by_name, name, types);
      copy(outer_.generated_shape_data_by_name, name, data);
    }
    GraphInferenceContext context(types, outer_.opset_imports, outer_.symbol_table,
                                  outer_.model_local_functions, outer_.schema_registry, &data,
                                  outer_.ir_version);
    try {
      return onnx::shape_inference::GraphInferencerImpl(graph_, context, options_)
          .doInferencing(input_types, input_data);
    } catch (const onnx::InferenceError& error) {
      throw SubgraphFault(error.what());
    }
  }

 private:
  onnx::GraphProto& graph_;
  const GraphInferenceContext& outer_;
  onnx::ShapeInferenceOptions options_;
};

bool IsUntyped(const onnx::TypeProto* type) {
  return type == nullptr || type->value_case() == onnx::TypeProto::VALUE_NOT_SET ||
         (type->has_tensor_type() && type->tensor_type().elem_type() == 0);
}

// Whether an input, or the output of a subgraph, has no known type.
bool LacksTypes(const InferenceContextImpl& node) {
  for (int i = 0; i < node.node_->input_size(); ++i) {
    if (!node.node_->input(i).empty() && IsUntyped(node.allInputTypes_[i])) return true;
  }
  return std::ranges::any_of(node.graphProtoAttributesByName_, [](const auto& entry) {
    return std::ranges::any_of(entry.second->output(), [](const onnx::ValueInfoProto& output) {
      return IsUntyped(&output.type());
    });
  });
}

// Whether inference asked for the values of a tensor that is not there. That is no fault of the
// model.
bool NeedsPlaceholder(const std::exception& error) {
  return absl::StrContains(error.what(), "Cannot parse data from external tensors");
}

// ONNX follows shape arithmetic only from opset 13 or 14 on. The older versions of these operators
// mean the same, so they borrow the code of a newer one.
const onnx::OpSchema& ForShapeArithmetic(const onnx::OpSchema& schema) {
  static constexpr int kLender = 14;
  static constexpr auto kBorrowFrom =
      std::to_array<std::pair<std::string_view, int>>({{"Add", 7},
                                                       {"Cast", 6},
                                                       {"Concat", 4},
                                                       {"Gather", 1},
                                                       {"Mul", 7},
                                                       {"Reshape", 5},
                                                       {"Size", 1},
                                                       {"Slice", 10},
                                                       {"Squeeze", 1},
                                                       {"Sub", 7},
                                                       {"Unsqueeze", 1}});
  const bool borrows = std::ranges::any_of(kBorrowFrom, [&](const auto& row) {
    return schema.domain().empty() && schema.Name() == row.first &&
           schema.since_version() >= row.second && schema.since_version() < kLender;
  });
  return borrows ? *onnx::OpSchemaRegistry::Schema(schema.Name(), kLender) : schema;
}

// libonnx keeps propagated data as a flat list, which is wrong for anything of a higher rank.
bool ReadsOnlyShortVectors(const onnx::DataPropagationContext& context) {
  for (size_t i = 0; i < context.getNumInputs(); ++i) {
    const onnx::TypeProto* type = context.getInputType(i);
    if (type == nullptr) continue;
    const onnx::TensorShapeProto& shape = type->tensor_type().shape();
    if (!type->tensor_type().has_shape() || shape.dim_size() > 1) return false;
    if (shape.dim_size() == 1 && shape.dim(0).dim_value() > kMaxPropagatedLength) return false;
  }
  return true;
}

void PassDataOn(onnx::DataPropagationContext& context) {
  if (const onnx::TensorShapeProto* data = context.getInputData(0)) {
    context.addOutputData(0, onnx::TensorShapeProto(*data));
  }
}

}  // namespace

GuardedSchemas::GuardedSchemas(const onnx::ModelProto& model, Mode mode, bool forgets_disputes)
    : mode_(mode), forgets_disputes_(forgets_disputes) {
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_.emplace(function.domain(), function.name());
  }
  opaque_.SetName("Opaque")
      .Input(0, "inputs", "", "T", onnx::OpSchema::Variadic, false, 0)
      .Output(0, "outputs", "", "T", onnx::OpSchema::Variadic, false, 0)
      .TypeConstraint("T", std::vector<std::string>(), "")
      .AllowUncheckedAttributes()
      .TypeAndShapeInferenceFunction([this](onnx::InferenceContext& context) {
        expects_untyped_ = true;
        // Keeps the type check that follows from seeing, and so from judging, the inputs.
        std::ranges::fill(static_cast<InferenceContextImpl&>(context).allInputTypes_, nullptr);
      })
      .Finalize();
}

const onnx::OpSchema* GuardedSchemas::GetSchema(const std::string& op_type, int version,
                                                const std::string& domain) const {
  if (mode_ == Mode::kAllOpaque) return &opaque_;
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op_type, version, domain);
  if (schema == nullptr) return functions_.contains({domain, op_type}) ? nullptr : &opaque_;
  // Inference steps into such an operator's body, whose nodes come back here.
  if (!schema->has_type_and_shape_inference_function() && schema->HasFunction()) return schema;

  std::unique_ptr<onnx::OpSchema>& guarded = guarded_[schema];
  if (guarded == nullptr) {
    guarded = std::make_unique<onnx::OpSchema>(*schema);
    guarded->TypeAndShapeInferenceFunction(
        [this, schema](onnx::InferenceContext& context) { Infer(*schema, context); });
    const onnx::OpSchema& lender = ForShapeArithmetic(*schema);
    if (op_type == "Identity" || (lender.has_data_propagation_function() && op_type != "Shape")) {
      guarded->PartialDataPropagationFunction(
          [propagate = op_type == "Identity" ? PassDataOn : lender.GetDataPropagationFunction()](
              onnx::DataPropagationContext& context) {
            if (ReadsOnlyShortVectors(context)) propagate(context);
          });
    }
  }
  return guarded.get();
}

void GuardedSchemas::Infer(const onnx::OpSchema& schema, onnx::InferenceContext& context) const {
  auto& node = static_cast<InferenceContextImpl&>(context);
  for (const auto& [name, graph] : node.graphProtoAttributesByName_) {
    node.graphAttributeInferencers_[name] = std::make_unique<CapturingInferencer>(*graph, node);
  }
  bool is_well_formed = false;
  try {
    if (mode_ != Mode::kFast) schema.Verify(*node.node_);
    is_well_formed = true;
    const bool reads_shape = node.options_.enable_data_propagation && schema.Name() == "Reshape";
    (reads_shape ? ForShapeArithmetic(schema) : schema).GetTypeAndShapeInferenceFunction()(context);
    if (mode_ != Mode::kFast) schema.CheckInputOutputType(context);
    if (mode_ == Mode::kThoroughWithSizes) {
      if (const auto objection = SizeObjection(schema.Name(), context)) {
        throw std::runtime_error(*objection);
      }
    }
    if (forgets_disputes_ && SchemaForNegativeAxes(schema, context) != nullptr) {
      for (onnx::TypeProto& output : node.allOutputTypes_) ClearShape(output);
    }
    if (forgets_disputes_ && ForgetDisputedSizes(schema, context) &&
        mode_ == Mode::kThoroughWithSizes && schema.attributes().contains("ceil_mode")) {
      throw std::runtime_error(
          "with ceil_mode, ONNX and runtimes disagree on its output's size before opset 22, so put "
          "convert_opset(version=22) first");
    }
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const SubgraphFault& fault) {
    expects_untyped_ = true;
    throw onnx::InferenceError(fault.what());
  } catch (const std::exception& error) {
    if (is_well_formed && (NeedsPlaceholder(error) || (expects_untyped_ && LacksTypes(node)))) {
      expects_untyped_ = true;
      for (onnx::TypeProto& output : node.allOutputTypes_) output.Clear();
      return;
    }
    expects_untyped_ = true;
    throw onnx::InferenceError(error.what());
  }
}

}  // namespace onnxmill
