// Applies rules to a model until none applies. A simplifying pass is a function that adds its
// rules.
//
// A round goes through the nodes in order, infers each and offers it to the rules, so a change is
// seen at once by the nodes after it. It also removes what no output needs.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/analysis/analysis.h"
#include "engine/analysis/parameters.h"  // IWYU pragma: export
#include "engine/edit/builder.h"
#include "engine/rewrite/edit_context.h"
#include "engine/rewrite/match.h"  // IWYU pragma: export
#include "engine/rewrite/pattern.h"

namespace onnxmill {

class Rewriter {
 public:
  // Says whether it changed anything.
  using Rule = std::function<bool(Match&)>;

  struct Limits {
    uint64_t max_growth;
    uint64_t max_fold_size;
    int64_t max_rounds;
    Hints hints;
    std::vector<OperatorFilter> filters;
  };

  Rewriter(Model& model, const Limits& limits, EditContext& context)
      : model_(model), limits_(limits), context_(context), growth_(limits.max_growth) {}

  Model& model() const { return model_; }
  const Limits& limits() const { return limits_; }
  EditContext& context() const { return context_; }

  Analysis& analysis() { return *analysis_; }

  // Rules are tried in the order in which they were added. Each success adds 1 to `counter`.
  // `makes` has the operators, separated by spaces, that the rule may bring into a model. It is
  // left out if one of them is ruled out.
  void Add(std::string_view counter, std::string_view pattern, Rule rule,
           std::string_view makes = "");
  // Later patterns may say $name for `pattern`.
  void Define(std::string_view name, std::string_view pattern) {
    scope_.parts.emplace(name, pattern);
  }
  void BeforeEachRound(std::function<void()> action) { before_.push_back(std::move(action)); }
  // Runs after a round without changes, and says whether another may now find something.
  void AtRest(std::function<absl::StatusOr<bool>()> action) { rest_.push_back(std::move(action)); }
  void AtEnd(std::function<void()> action) { end_.push_back(std::move(action)); }

  // For rules: nodes that have moved in before the current one, which this round still visits.
  void Visit(std::span<Node* const> nodes);

  absl::Status Run();

 private:
  struct Entry {
    std::string_view counter;
    Pattern pattern;
    Rule rule;
  };

  void Round();
  void Sweep(Graph& graph);
  void Simplify(Node& node);
  bool ApplyARule(Node& node);
  void ReleaseUnused(Graph& graph, std::vector<Value*> values);

  Model& model_;
  Limits limits_;
  EditContext& context_;
  GrowthBudget growth_;
  AxisTies ties_;
  std::optional<Analysis> analysis_;
  PatternScope scope_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<std::string, std::vector<const Entry*>> by_operator_;  // Filled on demand.
  std::vector<std::function<void()>> before_;
  std::vector<std::function<absl::StatusOr<bool>()>> rest_;
  std::vector<std::function<void()>> end_;
  std::vector<Node*> pending_;  // The next one is last.
  absl::flat_hash_set<const Node*> frozen_;
  bool only_infers_ = false;
  bool changed_ = false;
  absl::Status patterns_;  // The first error in any.
};

}  // namespace onnxmill
