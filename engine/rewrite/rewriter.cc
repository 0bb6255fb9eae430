#include "engine/rewrite/rewriter.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "engine/edit/name_clashes.h"
#include "engine/rewrite/input_repairs.h"
#include "engine/rewrite/repairs.h"

namespace onnxmill {
namespace {

// Before this, broadcasting and many operators meant something else.
constexpr int64_t kFirstOpset = 7;
// Before this, a Constant holds only floats.
constexpr int64_t kFirstOpsetWithAnyConstant = 9;
constexpr int kMaxRewritesOfANode = 16;

// Why no rule can be trusted on this model; empty if there is no such reason.
std::string Obstacle(const Model& model) {
  if (!model.training().empty()) {
    return "the model has training_info, which reads and updates its values. Put extract first";
  }
  if (model.opset() != 0 && model.opset() < kFirstOpset) {
    return absl::StrCat("its opset is below ", kFirstOpset, ". Put convert_opset first");
  }
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->initializers()) {
      if (!value->is_shadowed()) continue;
      return absl::StrCat("a subgraph's initializer and an outer value are both named ",
                          Quote(value->name()), ", so what a runtime reads is not defined");
    }
  }
  return "";
}

}  // namespace

void Rewriter::Add(std::string_view counter, std::string_view pattern, Rule rule,
                   std::string_view makes) {
  for (const std::string_view op_type : absl::StrSplit(makes, ' ', absl::SkipEmpty())) {
    if (std::ranges::any_of(limits_.filters,
                            [&](const auto& it) { return it.RulesOut(op_type); })) {
      return;
    }
  }
  absl::StatusOr<Pattern> parsed = Pattern::Parse(pattern, scope_);
  patterns_.Update(parsed.status());
  if (parsed.ok()) entries_.push_back({counter, *std::move(parsed), std::move(rule)});
}

void Rewriter::Visit(std::span<Node* const> nodes) {
  pending_.insert(pending_.end(), nodes.rbegin(), nodes.rend());
}

void Rewriter::ReleaseUnused(Graph& graph, std::vector<Value*> values) {
  const int64_t count = Builder(*analysis_, graph, nullptr).Release(std::move(values));
  context_.Count("unused_removed", count);
  changed_ |= count > 0;
}

bool Rewriter::ApplyARule(Node& node) {
  const auto [rules, is_new] = by_operator_.try_emplace(node.op_type());
  if (is_new) {
    for (const Entry& entry : entries_) {
      if (entry.pattern.CanEndIn(node)) rules->second.push_back(&entry);
    }
  }
  std::vector<Value*> read(node.inputs().begin(), node.inputs().end());
  std::map<std::string_view, std::string> reasons;  // The first for each counter.
  for (const Entry* entry : rules->second) {
    std::string reason;
    const auto apply = [&](const Bindings& bindings) {
      Match match(*analysis_, node, bindings, growth_);
      if (entry->rule(match)) return true;
      if (reason.empty()) reason = match.near_miss();
      return false;
    };
    if (!entry->pattern.Match(node, *analysis_, apply, &reason)) {
      if (!reason.empty()) reasons.try_emplace(entry->counter, std::move(reason));
      continue;
    }
    context_.Count(entry->counter);
    Builder(*analysis_, node.graph(), nullptr).Release(std::move(read));
    changed_ = true;
    return true;
  }
  for (const auto& [counter, reason] : reasons) context_.NoteNearMiss(counter, reason, node);
  return false;
}

void Rewriter::Simplify(Node& node) {
  ReleaseUnused(node.graph(), {node.outputs().begin(), node.outputs().end()});
  const bool may_change = !only_infers_ && !frozen_.contains(&node);
  if (may_change && MakeRangeOperandsScalar(node, *analysis_)) context_.Count("ranges_repaired");
  for (int turn = 0; !node.is_removed(); ++turn) {
    analysis_->Infer(node);
    if (!analysis_->IsSound(node)) return;
    if (!may_change || turn == kMaxRewritesOfANode || !ApplyARule(node)) break;
  }
  if (node.is_removed() || node.subgraphs().empty()) return;
  for (Graph* subgraph : node.subgraphs()) Sweep(*subgraph);
  analysis_->Infer(node);
}

void Rewriter::Sweep(Graph& graph) {
  if (graph.opset() < (graph.takes_initializers() ? kFirstOpset : kFirstOpsetWithAnyConstant)) {
    return;
  }
  analysis_->Enter(graph);
  const size_t outer = pending_.size();
  for (Node& node : graph.nodes()) pending_.push_back(&node);
  std::reverse(pending_.begin() + static_cast<int64_t>(outer), pending_.end());
  while (pending_.size() > outer && context_.reader().status().ok()) {
    Node& node = *pending_.back();
    pending_.pop_back();
    if (!node.is_removed()) Simplify(node);
  }
  ReleaseUnused(graph, graph.initializers());
}

void Rewriter::Round() {
  changed_ = false;
  context_.near_misses().clear();  // Those of the last round stand.
  analysis_.emplace(model_, context_.reader(), limits_.hints, ties_);
  for (const auto& action : before_) action();
  Sweep(model_.graph());
  for (const auto& function : model_.functions()) Sweep(*function->body);
  frozen_ = NodesThatHideAFault(*analysis_);
}

absl::Status Rewriter::Run() {
  ABSL_RETURN_IF_ERROR(patterns_);
  if (const std::string obstacle = Obstacle(model_); !obstacle.empty()) {
    context_.Warn(absl::StrCat("nothing is simplified: ", obstacle, "."));
    return absl::OkStatus();
  }

  // Faults that hide in subgraphs have to be found before anything uncovers them.
  only_infers_ = model_.AllGraphs().size() > 1 + model_.functions().size();
  if (only_infers_) Round();
  only_infers_ = false;

  changed_ = true;
  for (int64_t round = 0; changed_ && round < limits_.max_rounds; ++round) {
    Round();
    ABSL_RETURN_IF_ERROR(context_.reader().status());
    // Only a model at rest shows ties that last: the node that forces one may yet prove unneeded.
    if (!changed_ && analysis_->has_new_ties()) {
      ties_ = analysis_->ties();
      changed_ = true;
    }
    for (size_t i = 0; !changed_ && i < rest_.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(changed_, rest_[i]());
    }
  }
  if (changed_) {
    context_.Warn(
        absl::StrCat("the model was still changing after ", Plural(limits_.max_rounds, "round"),
                     ". The result is correct, and another run may simplify it further."));
  }
  for (const auto& action : end_) action();
  if (context_.outcome().changed) {
    for (Graph* graph : model_.AllGraphs()) RemoveDeadAnnotations(*graph);
    RenameClashes(model_);
    CorrectRecords(model_, *analysis_, context_);
    RecordOutputSizes(model_, *analysis_, context_);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
