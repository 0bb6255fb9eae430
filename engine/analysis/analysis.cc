#include "engine/analysis/analysis.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/size.h"
#include "engine/analysis/operator_facts.h"
#include "engine/onnx/lone_node.h"
#include "engine/operators/operands.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// Before this, broadcasting and many operators meant something else than our own rules take.
constexpr int64_t kFirstOpsetWithRules = 7;
// A body is inferred again for each call. Past this many nodes, calls have only their hints.
constexpr uint64_t kMaxCalledNodesInferred = 1'000'000;

bool IsFloatingPoint(ValueType type) {
  return type.element == DataType::kFloat || type.element == DataType::kFloat16 ||
         type.element == DataType::kBfloat16;
}

// The type of a Constant's sparse value, which is left out of what libonnx is shown.
std::optional<DataType> SparseTypeOf(const Node& node) {
  const Attribute* sparse = node.is("Constant") ? node.attribute("sparse_value") : nullptr;
  if (sparse == nullptr || sparse->sparse_tensors.empty()) return std::nullopt;
  const std::optional<Tensor>& values = sparse->sparse_tensors.front().values;
  return values ? std::optional(values->type()) : std::nullopt;
}

std::optional<int64_t> RankByTraits(const Node& node, const Analysis& analysis) {
  if (Has(node, kKeepsRank)) return analysis.Of(node.optional_input(0)).rank();
  if (!Has(node, kKeepsHighestRank)) return std::nullopt;
  int64_t highest = 0;
  for (const Value* input : node.inputs()) {
    const std::optional<int64_t> rank = input != nullptr ? analysis.Of(input).rank() : 0;
    if (!rank) return std::nullopt;
    highest = std::max(highest, *rank);
  }
  return highest;
}

}  // namespace

Analysis::Analysis(const Model& model, ConstantReader& reader, Hints hints, AxisTies ties)
    : shared_(std::make_shared<Shared>(model, reader, hints, std::move(ties))) {}

Analysis Analysis::OfModel(const Model& model, ConstantReader& reader, Hints hints) {
  Analysis analysis(model, reader, hints);
  analysis.InferAll(model.graph());
  // A later node can settle the type of an earlier value, and that of its other readers.
  const std::vector<Node*> nodes = model.graph().NodesInOrder();
  for (const Node* node : std::views::reverse(nodes)) analysis.BindTypes(*node);
  for (const Node* node : nodes) analysis.BindTypes(*node);
  return analysis;
}

const Facts& Analysis::Of(const Value* value) const {
  if (value == nullptr) return nothing_;
  if (const auto found = facts_.find(value); found != facts_.end()) return found->second;
  const std::optional<Tensor> tensor = value->stored();
  if (!tensor || value->is_overridable()) return nothing_;
  return facts_[value] = value->is_shadowed() ? Facts{tensor->type()} : FactsOf(*tensor, reader());
}

const Signature* Analysis::SignatureOf(const Node& node) const {
  const std::string domain = IsDefaultDomain(node.domain()) ? "" : node.domain();
  const auto [entry, is_new] =
      shared_->signatures.try_emplace({domain, node.op_type(), node.graph().opset(domain)});
  if (is_new) {
    const std::optional<Schema> schema = Schema::Of(node);
    entry->second = schema ? schema->signature() : RuntimeSignature(domain, node.op_type());
  }
  return entry->second ? &*entry->second : nullptr;
}

const Liveness& Analysis::liveness() const {
  if (!shared_->liveness) shared_->liveness.emplace(shared_->model);
  return *shared_->liveness;
}

void Analysis::InferAll(const Graph& graph) {
  Enter(graph);
  for (const Node& node : graph.node_list()) {
    Infer(node);
    const std::vector<Graph*> subgraphs = node.subgraphs();
    for (const Graph* subgraph : subgraphs) InferAll(*subgraph);
    if (!subgraphs.empty()) Infer(node);
  }
}

void Analysis::Enter(const Graph& graph) {
  entered_.insert(&graph);
  for (const Declaration& input : graph.declarations(Role::kInput)) {
    if (input.value->is_constant()) continue;
    if (&graph == &graph.model().graph()) {
      facts_[input.value] = Declared(input);
    } else {
      AddHints(*input.value, /*is_opaque=*/true);
    }
  }
}

void Analysis::Infer(const Node& node) {
  if (const Value* output = node.optional_output(0); output != nullptr && output->is_constant()) {
    if (node.outputs().size() > 1 || !node.inputs().empty()) unsound_.insert(&node);
    return;
  }
  std::vector<Facts> outputs = InferOutputs(node);
  const bool is_opaque = !IsSound(node) || (!node.subgraphs().empty() && !node.is("If")) ||
                         std::ranges::none_of(outputs, &Facts::has_type) ||
                         Of(node.optional_input(0)).container != nullptr;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs()[i] != nullptr) facts_[node.outputs()[i]] = std::move(outputs[i]);
  }
  BindTypes(node);
  if (shared_->hints >= Hints::kLayouts && !IsSound(node)) {
    std::vector<Facts> guessed(node.outputs().size());
    GuessRuntimeDims({node, *this, guessed});
    for (size_t i = 0; const Value* output : node.outputs()) {
      std::optional<Dims>& dims = guessed[i++].dims;
      if (dims && Of(output).type) facts_[output].dims = std::move(dims);
    }
  }
  // ONNX has no inference for ONNX Runtime's operators, nor for a few of its own.
  if (const Value* output = node.optional_output(0);
      output != nullptr && !Of(output).dims && Of(output).type && SignatureOf(node) != nullptr) {
    const bool is_unary = node.inputs().size() == 1 && Has(node, kElementwise);
    if (is_unary || Has(node, kKeepsDims)) {
      facts_[output].dims = Of(node.optional_input(0)).dims;
    } else if (const std::optional<int64_t> rank = RankByTraits(node, *this)) {
      std::generate_n(std::back_inserter(facts_[output].dims.emplace()), *rank,
                      [&] { return algebra().Unknown(); });
    }
  }
  for (const Value* output : node.outputs()) {
    if (output != nullptr) AddHints(*output, is_opaque);
  }
}

void Analysis::Extend(const Node& node) {
  if (!entered_.contains(&node.graph())) return;
  std::vector<std::pair<const Value*, Facts>> known;
  for (const Value* output : node.outputs()) {
    if (facts_.contains(output)) known.emplace_back(output, Of(output));
  }
  Infer(node);
  for (auto& [output, facts] : known) facts_[output] = std::move(facts);
}

std::vector<Facts> Analysis::InferOutputs(const Node& node) {
  if (const Function* function = shared_->model.callee(node)) {
    unsound_.insert(&node);
    return InferCall(node, *function);
  }
  unsound_.erase(&node);  // It may have become another operator.
  const std::optional<LoneNode> lone =
      reader().Take(LoneNode::Of(node, [&](const Attribute& own) { return Bind(own); }));
  std::optional<std::vector<Facts>> outputs = lone ? AskOnnx(node, *lone) : std::nullopt;
  if (!outputs || !IsDefaultDomain(node.domain()) ||
      !node.header().device_configurations().empty()) {
    unsound_.insert(&node);
  }
  if (!outputs) outputs.emplace(node.outputs().size());
  if (outputs->empty()) return {};
  if (const std::optional<DataType> type = SparseTypeOf(node)) outputs->front().type = type;

  const bool has_rules = IsSound(node) && node.graph().opset() >= kFirstOpsetWithRules &&
                         std::ranges::none_of(node.attributes(), &Attribute::is_reference);
  if (has_rules && (outputs->front().type || node.is("If"))) {
    const OperatorFacts site = {node, *this, *outputs};
    RefineDims(site);
    FollowContent(site);
  }
  // Where no rule of ours watches over libonnx, its shapes are no better than a record.
  for (Facts& output : *outputs) {
    if (shared_->hints != Hints::kShapes && (!has_rules || output.container)) output.ForgetShape();
  }
  return *std::move(outputs);
}

// Empty if the inputs do not suit the node.
std::optional<std::vector<Facts>> Analysis::AskOnnx(const Node& node, const LoneNode& lone) {
  std::vector<Facts> outputs(node.outputs().size());
  const auto lacks_type = [&](const Value* input) {
    return input != nullptr && !Of(input).has_type();
  };
  if (node.is("If") || std::ranges::any_of(node.inputs(), lacks_type)) return outputs;

  std::vector<LoneInput> inputs(node.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* input = node.inputs()[i];
    inputs[i].type = ToProto(Of(input));
    if (input == nullptr || !IsShapeOperand({const_cast<Node*>(&node), i})) continue;
    const std::optional<Tensor> data =
        input->is_constant() ? input->constant() : KnownTensor(Of(input));
    if (data && data->byte_size() <= kMiB) {
      reader().Fail(data->WriteInline(inputs[i].data.emplace()));
    }
  }
  const auto types = lone.Infer(inputs, [&](const std::string& name, auto subgraph_inputs) {
    const Attribute* attribute = node.attribute(name);
    if (attribute == nullptr || attribute->graphs.empty()) return std::vector<onnx::TypeProto>();
    return InferSubgraph(*attribute->graphs.front(), subgraph_inputs);
  });
  const bool is_loop = !node.subgraphs().empty();
  if (!types && is_loop) return outputs;
  if (!types) {
    rejected_.push_back(&node);
    return std::nullopt;
  }
  shared_->disputes_onnx |= types->is_disputed;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A size inside a loop's body is that of one trip, and there may be none.
    outputs[i] = is_loop
                     ? FactsOf(types->outputs[i], [&](const auto&) { return algebra().Unknown(); })
                     : FromOnnx(types->outputs[i]);
  }
  return outputs;
}

// Before the subgraph is entered, this notes what it is given. After, it tells what it returns.
std::vector<onnx::TypeProto> Analysis::InferSubgraph(
    const Graph& graph, std::span<const onnx::TypeProto* const> inputs) {
  if (!entered_.contains(&graph)) {
    for (size_t i = 0; const Value* input : graph.inputs()) {
      if (i < inputs.size() && inputs[i] != nullptr) facts_[input] = FromOnnx(*inputs[i]);
      ++i;
    }
    return {};
  }
  std::vector<onnx::TypeProto> outputs;
  for (const Value* output : graph.outputs()) {
    if (!Of(output).has_type()) return {};
    outputs.push_back(ToProto(Of(output)));
  }
  return outputs;
}

std::vector<Facts> Analysis::InferCall(const Node& call, const Function& function) {
  std::vector<Facts> outputs(call.outputs().size());
  if (shared_->called_nodes > kMaxCalledNodesInferred) return outputs;
  Analysis body(*this, call);
  for (size_t i = 0; const Value* parameter : function.body->inputs()) {
    body.Set(*parameter, Of(call.optional_input(i++)));
  }
  body.InferAll(*function.body);
  shared_->called_nodes += body.facts_.size() + 1;
  for (size_t i = 0; const Value* result : function.body->outputs()) {
    if (i < outputs.size()) outputs[i++] = body.Of(result);
  }
  return outputs;
}

const Attribute* Analysis::Bind(const Attribute& attribute) const {
  if (!attribute.is_reference() || call_ == nullptr) return &attribute;
  const std::string& name = attribute.proto.ref_attr_name();
  const Attribute* given = call_->attribute(name);
  if (given != nullptr) given = caller_->Bind(*given);
  if (given != nullptr) return given;
  const std::vector<Attribute>& defaults = shared_->model.callee(*call_)->defaults;
  const auto found = std::ranges::find(defaults, name, &Attribute::name);
  return found != defaults.end() ? &*found : nullptr;
}

Facts Analysis::FromOnnx(const onnx::TypeProto& type) {
  return FactsOf(type, [&](const DeclaredDim& dim) {
    uint32_t id = 0;
    return absl::SimpleAtoi(dim.dim_param(), &id) ? Dim::WithId(id) : algebra().Unknown();
  });
}

void Analysis::RequireEqual(const Node& node, Dim a, Dim b) const {
  const std::string_view first = algebra().NameOf(a);
  const std::string_view second = algebra().NameOf(b);
  // Any other graph may not run.
  if (first.empty() || second.empty() || &node.graph() != &shared_->model.graph()) return;
  shared_->has_new_ties |= shared_->ties.Tie(first, second);
}

Facts Analysis::Declared(const Declaration& declaration) {
  int symbols = 0;
  Facts facts = FactsOf(declaration.proto.type(), [&](const DeclaredDim& dim) {
    if (SymbolOf(dim).empty()) return algebra().Unknown();
    return algebra().Named(shared_->ties.Leader(
        shared_->hints == Hints::kTypes ? absl::StrCat(symbols++, " ", declaration.value->name())
                                        : std::string(SymbolOf(dim))));
  });
  // Runtimes do not hold the tensors in a sequence to their declared shape.
  if (facts.container != nullptr && shared_->hints != Hints::kShapes) facts.ForgetShape();
  return facts;
}

void Analysis::BindTypes(const Node& node) {
  const auto is_unknown = [&](const Value* value) {
    return value != nullptr && Of(value).is_unknown() && value->sparse_initializer() == nullptr;
  };
  if (std::ranges::none_of(node.inputs(), is_unknown) &&
      std::ranges::none_of(node.outputs(), is_unknown)) {
    return;
  }
  const Signature* signature = SignatureOf(node);
  if (signature == nullptr) return;
  if (node.is("Cast") && is_unknown(node.optional_output(0))) {
    facts_[node.output()].type = ToDataType(node.Int("to", 0));
  }

  std::vector<std::pair<const Value*, const Parameter*>> slots;
  const auto add = [&](std::span<Value* const> values, const std::vector<Parameter>& parameters) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Parameter* parameter = ParameterAt(parameters, i);
      if (parameter != nullptr && parameter->is_uniform) slots.emplace_back(values[i], parameter);
    }
  };
  add(node.inputs(), signature->inputs);
  add(node.outputs(), signature->outputs);
  absl::flat_hash_map<std::string_view, ValueType> bound;
  for (const auto& [value, parameter] : slots) {
    if (const auto type = Of(value).value_type()) bound.try_emplace(parameter->variable, *type);
  }
  for (const auto& [value, parameter] : slots) {
    if (!is_unknown(value)) continue;
    if (const auto found = bound.find(parameter->variable); found != bound.end()) {
      facts_[value] = FactsOf(found->second);
    } else if (parameter->types.size() == 1 && !parameter->has_other_types) {
      facts_[value] = FactsOf(parameter->types.front());
    } else if (std::ranges::none_of(parameter->types, IsFloatingPoint)) {
      facts_[value].is_never_float = true;
    }
  }
}

void Analysis::AddHints(const Value& value, bool is_opaque) {
  const bool takes_sizes = shared_->hints == Hints::kShapes;
  const auto record = std::ranges::find_if(
      value.declarations(), [](const Declaration* it) { return IsComplete(it->proto.type()); });
  if (record == value.declarations().end()) return;
  Facts& facts = facts_[&value];
  if (!takes_sizes && facts.has_type() && (facts.dims || !is_opaque)) return;

  Facts hint = Declared(**record);
  if (!takes_sizes && hint.dims) {
    std::ranges::generate(*hint.dims, [&] { return algebra().Unknown(); });
    if (hint.dims->empty()) hint.dims.reset();  // Some exporters write that for an unknown rank.
  }
  if (!facts.has_type() || (facts.type && !facts.dims && facts.type == hint.type)) {
    facts = std::move(hint);
  } else if (facts.dims && facts.rank() == hint.rank()) {
    for (size_t axis = 0; Dim& dim : *facts.dims) {
      const Dim recorded = (*hint.dims)[axis++];
      if (algebra().IsUnknown(dim) && !algebra().IsUnknown(recorded)) dim = recorded;
    }
  }
}

}  // namespace onnxmill
