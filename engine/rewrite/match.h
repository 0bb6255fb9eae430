// What a simplifying rule sees.

#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "engine/edit/builder.h"
#include "engine/rewrite/pattern.h"

namespace onnxmill {

// How much new constants may still add to a model.
class GrowthBudget {
 public:
  explicit GrowthBudget(uint64_t limit) : limit_(limit) {}

  // `bytes` may be negative.
  bool Allows(int64_t bytes) const { return bytes <= 0 || spent_ + bytes <= limit_; }
  // What the model has shrunk by is not there to be spent, but it makes up for earlier growth.
  void Spend(int64_t bytes) { spent_ = std::max<int64_t>(0, static_cast<int64_t>(spent_) + bytes); }

 private:
  uint64_t limit_;
  uint64_t spent_ = 0;
};

// A node that matched a rule's pattern, and the builder to rewrite it with.
class Match : public NodeBuilder {
 public:
  Match(Analysis& analysis, Node& node, const Bindings& bindings, GrowthBudget& growth)
      : NodeBuilder(analysis, node), bindings_(bindings), growth_(growth) {}

  // What the pattern has named. Null if the part with that name did not match.
  Value* operator[](std::string_view name) const {
    const auto found = std::ranges::find(bindings_, name, &Bindings::value_type::first);
    return found != bindings_.end() ? found->second : nullptr;
  }
  const Node& producer(std::string_view name) const { return *(*this)[name]->producer(); }

  // For what a pattern cannot say: the sound node in this graph that makes `value`, if `value` is
  // its one output and has one reader.
  const Node* PrivateProducer(const Value* value) const {
    const Node* maker = value->producer();
    const bool is_private = maker != nullptr && &maker->graph() == &graph() &&
                            maker->outputs().size() == 1 && liveness().HasOneReader(*value);
    return is_private && analysis().IsSound(*maker) ? maker : nullptr;
  }

  // Whether the result is known to have the dims of `value`.
  bool KeepsDimsOf(const Value* value) const {
    return result().dims && result().dims == facts(value).dims;
  }

  // Returns `holds`. If that is false, the report says why the rule did not fire, in this clause.
  bool Requires(bool holds, std::string_view otherwise) const {
    if (!holds && near_miss_.empty()) near_miss_ = otherwise;
    return holds;
  }
  const std::string& near_miss() const { return near_miss_; }

  GrowthBudget& growth() const { return growth_; }

 private:
  const Bindings& bindings_;
  GrowthBudget& growth_;
  mutable std::string near_miss_;
};

}  // namespace onnxmill
