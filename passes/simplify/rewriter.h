// Applies rules to a model until none applies. A simplifying pass is a function that adds its
// rules.
//
// A round goes through the nodes in order, infers each and offers it to the rules, so a change is
// seen at once by the nodes after it. It also removes what no output needs.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/pass.h"
#include "passes/simplify/analysis.h"
#include "passes/simplify/editor.h"
#include "passes/simplify/match.h"       // IWYU pragma: export
#include "passes/simplify/parameters.h"  // IWYU pragma: export
#include "passes/simplify/pattern.h"

namespace onnxmill {

class Rewriter {
 public:
  // Says whether it changed anything.
  using Rule = std::function<bool(const Match&)>;

  Rewriter(Model& model, PassContext& context);

  Model& model() const { return model_; }
  PassContext& context() const { return context_; }
  Editor& editor() { return editor_; }
  Analysis& analysis() { return *analysis_; }

  // Rules are tried in the order in which they were added. Each success adds 1 to `counter`.
  void Add(std::string_view counter, std::string_view pattern, Rule rule);
  void BeforeEachRound(std::function<void()> action) { before_.push_back(std::move(action)); }
  // Runs after a round without changes, and says whether another may now find something.
  void AtRest(std::function<absl::StatusOr<bool>()> action) { rest_.push_back(std::move(action)); }
  void AtEnd(std::function<void()> action) { end_.push_back(std::move(action)); }

  // For rules: nodes that have moved in before the current one, which this round still visits.
  void Visit(std::span<Node* const> nodes);
  // For rules: ends the run with an error.
  void Fail(const absl::Status& error) { status_.Update(error); }

  absl::Status Run();

 private:
  struct Entry {
    std::string_view counter;
    Pattern pattern;
    Rule rule;
  };

  void Round();
  void Sweep(Graph& graph);
  void Rewrite(Node& node);
  bool ApplyARule(Node& node);
  void CountUnused(int64_t count);

  Model& model_;
  PassContext& context_;
  Editor editor_;
  std::unique_ptr<Analysis> analysis_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<std::string, std::vector<const Entry*>> by_operator_;  // Filled on demand.
  std::vector<std::function<void()>> before_;
  std::vector<std::function<absl::StatusOr<bool>()>> rest_;
  std::vector<std::function<void()>> end_;
  std::vector<Node*> pending_;  // The next one is last.
  absl::flat_hash_set<const Node*> frozen_;
  bool only_infers_ = false;
  bool changed_ = false;
  absl::Status status_;
};

// The options that the rewriter reads, where a pass has them.
OptionDescriptor MaxGrowthOption();
OptionDescriptor MaxRoundsOption();

// The `run` of a pass that is these rules alone.
template <void (*kAddRules)(Rewriter&)>
absl::Status RunRules(Model& model, PassContext& context) {
  Rewriter rewriter(model, context);
  kAddRules(rewriter);
  return rewriter.Run();
}

}  // namespace onnxmill
