#include "engine/rewrite/retype.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/edit/builder.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/rounded_tensors.h"

namespace onnxmill {
namespace {

using NewNames = std::vector<std::pair<Value*, std::string>>;

std::string_view Suffix(DataType type) {
  if (type == DataType::kInt32) return "_i32";
  if (type == DataType::kInt64) return "_i64";
  if (type == DataType::kDouble) return "_fp64";
  if (type == DataType::kFloat) return "_fp32";
  return type == DataType::kFloat16 ? "_fp16" : "_bf16";
}

bool IsCast(const Node* node) {
  return node != nullptr && node->is("Cast") && node->optional_input(0) != nullptr &&
         node->optional_output(0) != nullptr;
}

bool CastsTo(const Node& cast, DataType type) { return ToDataType(cast.Int("to", 0)) == type; }

bool IsIdleCast(const Node& node, const Analysis& analysis, DataType type) {
  return IsCast(&node) && CastsTo(node, type) && analysis.Of(node.inputs().front()).Holds(type);
}

class Retyper {
 public:
  Retyper(Model& model, Analysis& analysis, TypeChange change, EditContext& context)
      : model_(model),
        analysis_(analysis),
        plan_(model, analysis, std::move(change)),
        from_(plan_.change().from),
        to_(plan_.change().to),
        context_(context),
        rounded_(to_, "tensors_converted", context) {}

  void Run() && {
    const std::vector<Node*> nodes = model_.graph().NodesInOrder();
    if (plan_.is_idle()) {
      for (Node* node : nodes) Finish(*node);
      return;
    }
    std::vector<Value*> values;
    for (Graph* graph : model_.AllGraphs()) {
      tops_[graph] = graph->first_node();
      std::ranges::copy_if(graph->values(), std::back_inserter(values), [&](const Value* value) {
        return value->is_defined() && analysis_.Of(value).Holds(from_);
      });
    }
    // All is decided before anything is edited, because edits add uses.
    std::vector<Demand> demands;
    demands.reserve(values.size());
    for (Value* value : values) demands.push_back(DemandFor(*value));
    for (const Demand& demand : demands) Supply(demand);
    for (Graph* graph : model_.AllGraphs()) ReturnReplacements(*graph);
    for (Node* node : nodes) Finish(*node);
    if (!renames_.empty()) model_.RenameValues(renames_);
    RemoveIdleCasts(model_, analysis_, to_, context_);
  }

 private:
  // A value of the old type, the type that it is going to have, and who needs the other one.
  struct Demand {
    Value* value;
    DataType made;
    std::vector<Use> other_uses;
    bool is_returned_as_other = false;
  };

  // Empty where any type will do.
  std::optional<DataType> WantedBy(const Use& use, const Value& value) const {
    if (Has(*use.node, kReadsOnlyDims)) return std::nullopt;
    if (!use.node->is("Cast")) return plan_.Wanted(use);
    if (CastsTo(*use.node, to_)) {
      return IsCast(value.producer()) ? std::optional(to_) : std::nullopt;
    }
    const bool can_give_either = value.is_constant() || IsCast(value.producer());
    const bool rounds = plan_.change().is_narrowing() || from_ == DataType::kDouble;
    return can_give_either && rounds ? std::optional(from_) : std::nullopt;
  }

  Demand DemandFor(Value& value) const {
    std::optional<DataType> as_output;
    if (const Declaration* output = value.declaration(Role::kOutput)) {
      as_output = plan_.WantedAsOutput(value, *output->graph);
    }
    Demand demand = {&value, plan_.Made(value)};
    if ((value.is_constant() || IsCast(value.producer())) &&
        !plan_.change().pinned.contains(&value)) {
      const bool is_old_wanted =
          as_output == from_ || std::ranges::any_of(value.uses(), [&](const Use& use) {
            return WantedBy(use, value) == from_;
          });
      demand.made = is_old_wanted ? from_ : to_;
    }
    std::ranges::copy_if(value.uses(), std::back_inserter(demand.other_uses), [&](const Use& use) {
      return WantedBy(use, value).value_or(demand.made) != demand.made;
    });
    demand.is_returned_as_other = as_output.value_or(demand.made) != demand.made;
    return demand;
  }

  void Supply(const Demand& demand) {
    Value& value = *demand.value;
    if (!demand.other_uses.empty() || demand.is_returned_as_other) {
      Value& other = InOtherType(value, demand.made == from_ ? to_ : from_);
      for (const Use& use : demand.other_uses) use.node->set_input(use.index, &other);
      if (demand.is_returned_as_other) replacements_[&value] = &other;
    }
    if (demand.made == to_) Convert(value);
  }

  void Convert(Value& value) {
    Facts facts = analysis_.Of(&value);
    facts.SetElement(to_);
    analysis_.Set(value, std::move(facts));
    for (Declaration* declaration : value.declarations()) {
      if (declaration->role == Role::kOutput && replacements_.contains(&value)) continue;
      Redeclare(*declaration, to_);
    }
    Node* producer = value.producer();
    if (value.initializer()) {
      value.graph().SetInitializer(value, rounded_.Of(*value.initializer(), value.name()));
    } else if (value.is_constant()) {
      const Tensor content = rounded_.Of(*value.constant(), value.name());
      producer->attributes().clear();
      producer->SetTensor("value", content);
    } else if (IsCast(producer)) {
      producer->SetInt("to", static_cast<int64_t>(to_));
      context_.Count("nodes_converted");
    }
  }

  void Redeclare(Declaration& declaration, DataType type) {
    if (!declaration.proto.has_type()) return;
    const std::optional<ValueType> declared = ValueTypeOf(declaration.proto.type());
    if (declared && declared->element != type && declaration.role != Role::kValueInfo &&
        declaration.graph->parent() == nullptr && !declaration.value->is_constant()) {
      context_.Count(declaration.role == Role::kInput ? "inputs_converted" : "outputs_converted");
    }
    SetElementType(*declaration.proto.mutable_type(), type);
  }

  Value& InOtherType(Value& value, DataType type) {
    Graph& graph = value.graph();
    const std::string name = absl::StrCat(value.name(), Suffix(type));
    // A Cast would turn the lowest float32 into an infinity. A weight is not stored twice.
    if (const std::optional<Tensor> content = value.constant();
        content && (!content->is_big() || rounded_.Clamps(*content))) {
      return graph.AddConstant(name, rounded_.Of(*content, value.name()));
    }
    Value* source = IsCast(value.producer()) ? value.producer()->inputs().front() : &value;
    Value& other = *Builder::After(analysis_, value, tops_[&graph])
                        .NamedOp(name, "Cast", {source}, {{"to", type}});
    other.producer()->header().set_name(model_.FreshNodeName(other.name() + "_cast"));
    context_.Count("casts_added");
    return other;
  }

  // Outputs keep their names where those are fixed.
  void ReturnReplacements(Graph& graph) {
    ValueSet renamed;
    for (Declaration& declaration : graph.declarations(Role::kOutput)) {
      Value* output = declaration.value;
      const auto found = replacements_.find(output);
      if (found == replacements_.end() || found->second == output) continue;
      Value& returned = *found->second;
      Graph::Reassign(declaration, returned);
      Redeclare(declaration, analysis_.Of(&returned).value_type()->element);
      if (returned.has_fixed_name() && renamed.insert(output).second) {
        const std::string_view suffix = Suffix(analysis_.Of(output).value_type()->element);
        renames_.emplace_back(output, model_.FreshValueName(absl::StrCat(output->name(), suffix)));
        renames_.emplace_back(&returned, output->name());
      }
    }
  }

  void Finish(Node& node) {
    if (const auto kept = plan_.change().kept.find(&node); kept != plan_.change().kept.end()) {
      context_.Note("nodes_kept");
      context_.NoteKept({node.Describe(), kept->second});
    }
    if (!plan_.Converts(node)) return;
    context_.Count("nodes_converted");
    // These name the type of an output or of the arithmetic inside, where they are given.
    for (const char* name : {"output_dtype", "precision", "softmax_precision", "stash_type"}) {
      const bool follows =
          !plan_.change().is_narrowing() || name == std::string_view("output_dtype");
      if (follows && ToDataType(node.Int(name, 0)) == from_) {
        node.SetInt(name, static_cast<int64_t>(to_));
      }
    }
    const std::string_view name = TraitsOf(node).type_attribute;
    if (name.empty() || !analysis_.Of(node.optional_output(0)).Holds(to_)) return;
    if (name == "value") {
      const Attribute* fill = node.attribute(name);
      const bool has_fill = fill != nullptr && !fill->tensors.empty();
      const Tensor zero = Tensor::FloatList(std::array{0.0F});
      node.SetTensor(name,
                     rounded_.Of(has_fill ? fill->tensors.front() : zero, node.output()->name()));
    } else if (name == "type") {
      for (Attribute& attribute : node.attributes()) {
        if (attribute.proto.has_tp()) SetElementType(*attribute.proto.mutable_tp(), to_);
      }
    } else {
      node.SetInt(name, static_cast<int64_t>(to_));
    }
  }

  Model& model_;
  Analysis& analysis_;
  const TypePlan plan_;
  const DataType from_;
  const DataType to_;
  EditContext& context_;
  RoundedTensors rounded_;
  absl::flat_hash_map<const Graph*, Node*> tops_;  // Casts of inputs go before these, in order.
  absl::flat_hash_map<const Value*, Value*> replacements_;
  NewNames renames_;
};

}  // namespace

void Retype(Model& model, Analysis& analysis, TypeChange change, EditContext& context) {
  Retyper(model, analysis, std::move(change), context).Run();
}

bool HasIdleCasts(const Model& model, const Analysis& analysis, DataType type) {
  return std::ranges::any_of(model.graph().NodesInOrder(),
                             [&](const Node* node) { return IsIdleCast(*node, analysis, type); });
}

void RemoveIdleCasts(Model& model, Analysis& analysis, DataType type, EditContext& context) {
  NewNames renames;
  for (Node& cast : model.AllNodes("Cast")) {
    if (!IsIdleCast(cast, analysis, type)) continue;
    Value& input = *cast.inputs().front();
    Value& output = *cast.output();
    context.Count("casts_removed");
    if (output.is_output() || input.is_shadowed()) {
      NodeBuilder(analysis, cast).Become("Identity", {&input});
      continue;
    }
    // A weight that was stored behind this Cast gets its own name back.
    if (input.is_constant() && input.uses().size() == 1 && !input.is_output() &&
        input.name().starts_with(output.name() + "__fp16_")) {
      renames.emplace_back(&input, output.name());
    }
    output.MoveUsesTo(input);
    cast.graph().RemoveNode(cast);
  }
  if (!renames.empty()) model.RenameValues(renames);
}

}  // namespace onnxmill
