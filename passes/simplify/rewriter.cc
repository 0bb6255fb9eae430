#include "passes/simplify/rewriter.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "passes/simplify/repairs.h"

namespace onnxmill {
namespace {

// Before this, broadcasting and many operators meant something else.
constexpr int64_t kFirstOpset = 7;
// Before this, a Constant holds only floats.
constexpr int64_t kFirstOpsetWithAnyConstant = 9;
constexpr int kMaxRewritesOfANode = 16;
constexpr char kDefaultRounds[] = "20";

uint64_t MaxGrowth(const Model& model, const PassOptions& options) {
  return options.Has("max_growth") ? options.Size("max_growth") : model.tensor_bytes() / 200;
}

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

Rewriter::Rewriter(Model& model, PassContext& context)
    : model_(model), context_(context), editor_(model, MaxGrowth(model, context.options())) {}

void Rewriter::Add(std::string_view counter, std::string_view pattern, Rule rule) {
  entries_.push_back({counter, Pattern(pattern), std::move(rule)});
}

void Rewriter::Visit(std::span<Node* const> nodes) {
  pending_.insert(pending_.end(), nodes.rbegin(), nodes.rend());
}

void Rewriter::CountUnused(int64_t count) {
  context_.Count("unused_removed", count);
  changed_ |= count > 0;
}

bool Rewriter::ApplyARule(Node& node) {
  const auto [rules, is_new] = by_operator_.try_emplace(node.op_type());
  if (is_new) {
    for (const Entry& entry : entries_) {
      const std::vector<std::string>& operators = entry.pattern.operators();
      if (operators.front() == "Any" || std::ranges::count(operators, node.op_type()) > 0) {
        rules->second.push_back(&entry);
      }
    }
  }
  std::vector<Value*> read(node.inputs().begin(), node.inputs().end());
  for (const Entry* entry : rules->second) {
    const auto apply = [&](const Bindings& bindings) {
      return entry->rule(Match(node, bindings, *analysis_, editor_));
    };
    if (!entry->pattern.Match(node, *analysis_, editor_, apply)) continue;
    context_.Count(entry->counter);
    editor_.Release(std::move(read));
    changed_ = true;
    return true;
  }
  return false;
}

void Rewriter::Rewrite(Node& node) {
  CountUnused(editor_.Release({node.outputs().begin(), node.outputs().end()}));
  const bool may_change = !only_infers_ && !frozen_.contains(&node);
  if (may_change && MakeRangeOperandsScalar(node, editor_)) context_.Count("ranges_repaired");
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
  if (graph.opset() < (TakesInitializers(graph) ? kFirstOpset : kFirstOpsetWithAnyConstant)) return;
  analysis_->Enter(graph);
  const size_t outer = pending_.size();
  for (Node& node : graph.nodes()) pending_.push_back(&node);
  std::reverse(pending_.begin() + static_cast<int64_t>(outer), pending_.end());
  while (pending_.size() > outer && status_.ok()) {
    Node& node = *pending_.back();
    pending_.pop_back();
    if (!node.is_removed()) Rewrite(node);
  }
  CountUnused(editor_.Release(graph.initializers()));
}

void Rewriter::Round() {
  changed_ = false;
  analysis_ = std::make_unique<Analysis>();
  for (const auto& action : before_) action();
  Sweep(model_.graph());
  for (const auto& function : model_.functions()) Sweep(*function->body);
  frozen_ = NodesThatHideAFault(*analysis_);
}

absl::Status Rewriter::Run() {
  const PassOptions& options = context_.options();
  const int64_t max_rounds =
      options.Has("max_rounds") ? options.Int("max_rounds") : std::stoll(kDefaultRounds);
  if (max_rounds < 1) return Error(Reason::kBadOption, "max_rounds must be at least 1.");
  if (const std::string obstacle = Obstacle(model_); !obstacle.empty()) {
    context_.Warn(absl::StrCat("nothing is simplified: ", obstacle, "."));
    return absl::OkStatus();
  }

  // Faults that hide in subgraphs have to be found before anything uncovers them.
  only_infers_ = model_.AllGraphs().size() > 1 + model_.functions().size();
  if (only_infers_) Round();
  only_infers_ = false;

  changed_ = true;
  for (int64_t round = 0; changed_ && round < max_rounds; ++round) {
    Round();
    ABSL_RETURN_IF_ERROR(status_);
    for (size_t i = 0; !changed_ && i < rest_.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(changed_, rest_[i]());
    }
  }
  if (changed_) {
    context_.Warn(
        absl::StrCat("the model was still changing after ", Plural(max_rounds, "round"),
                     ". The result is correct, and another run may simplify it further."));
  }
  for (const auto& action : end_) action();
  if (context_.outcome().changed) {
    RenameClashes(model_);
    CorrectDeclarations(model_, *analysis_, context_);
  }
  return absl::OkStatus();
}

OptionDescriptor MaxGrowthOption() {
  return {"max_growth", OptionType::kSize,
          "How much new constants may add to the model in all. By default, 0.5% of its tensors."};
}

OptionDescriptor MaxRoundsOption() {
  return {"max_rounds", OptionType::kInt,
          "Stop with a warning if the model still changes after this many rounds.", kDefaultRounds};
}

}  // namespace onnxmill
