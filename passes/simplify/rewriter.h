// Applies rules to a model until none applies. A simplifying pass is a function that adds its
// rules.
//
// A round goes through the nodes in order, infers each and offers it to the rules, so a change is
// seen at once by the nodes after it. It also removes what no output needs.

#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/pass.h"
#include "passes/simplify/analysis.h"
#include "passes/simplify/editor.h"
#include "passes/simplify/parameters.h"  // IWYU pragma: export
#include "passes/simplify/pattern.h"

namespace onnxmill {

class Rewriter;

// A node that matched a rule's pattern. The rule changes that node and adds others before it; the
// nodes that it no longer reads are removed afterwards.
class Match {
 public:
  Match(Rewriter& rewriter, Node& node, const Bindings& bindings)
      : rewriter_(rewriter), node_(node), bindings_(bindings) {}

  Node& node() const { return node_; }
  Value* input(size_t index) const { return node_.optional_input(index); }
  int64_t opset() const { return node_.graph().opset(); }
  // What the pattern has named. Null if it has no such name.
  Value* operator[](std::string_view name) const;
  const Node& producer(std::string_view name) const { return *(*this)[name]->producer(); }
  // For what a pattern cannot say: the sound node in this graph that makes `value`, if `value` is
  // its one output and has one reader.
  const Node* PrivateProducer(const Value* value) const;

  Analysis& analysis() const;
  Editor& editor() const;
  const Facts& facts(const Value* value) const { return analysis().Of(value); }
  const Facts& result() const { return facts(node_.output()); }
  // Whether the result is known to have the dims of `value`.
  bool KeepsDimsOf(const Value* value) const {
    return result().dims && result().dims == facts(value).dims;
  }

  // The first output is `value`, and no other is needed. Says whether that changed anything: an
  // output of the graph may still need an Identity.
  bool Forward(Value* value) const;
  // These give the node another operator, and so return true.
  bool Become(std::string_view op_type, std::initializer_list<Value*> inputs) const;
  bool BecomeCopyOf(const Node& other) const;
  // Adds a copy of `other`, which has one output, before the node. A rule that changes the dims of
  // its result has to infer it again.
  Node& AddCopyOf(const Node& other) const;

  Value* Constant(std::string_view role, Tensor content) const;
  Value* Constant(std::string_view role, std::span<const int64_t> values) const;
  // Sets the attribute `name`, or from opset `since` on the input at `index`.
  void SetList(std::string_view name, int64_t since, size_t index,
               std::span<const int64_t> values) const;

 private:
  Rewriter& rewriter_;
  Node& node_;
  const Bindings& bindings_;
};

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
