#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/ir/value_types.h"
#include "passes/pass.h"

namespace onnxmill {

enum class Direction : bool { kDown, kUp };

// What the rules know, through all the steps of a conversion.
struct RewriteState {
  int64_t target;  // The opset at which it ends.
  ValueTypes types;
  // The Resizes that were Upsamples, and so never shrink.
  absl::flat_hash_set<const Node*> upsamples;
};

// One node that crosses one opset, with the tools that rules use on it. Whatever is needed and not
// known is a refusal that names the node.
class Rewrite {
 public:
  Rewrite(Node& node, int64_t version, Direction direction, RewriteState& state,
          PassContext& context)
      : node_(node), version_(version), direction_(direction), state_(state), context_(context) {}

  Node& node() const { return node_; }
  Value* input(size_t index) const { return node_.optional_input(index); }
  const ValueTypes& types() const { return state_.types; }
  RewriteState& state() const { return state_; }

  template <typename... Pieces>
  absl::Status Refuse(const Pieces&... cause) const {
    return Error(Reason::kCannotConvert, node_.Describe(), " cannot go ",
                 direction_ == Direction::kUp ? "up to" : "below", " opset ", version_, ": ",
                 cause..., ".");
  }
  void Warn(std::string_view doubt) const;

  absl::StatusOr<int64_t> Rank(size_t input_index = 0) const;
  // Of the first input.
  absl::StatusOr<DataType> ElementType() const;

  // The values of a constant input. `what` names it in a refusal.
  absl::StatusOr<std::vector<int64_t>> Ints(size_t index, std::string_view what) const;
  absl::StatusOr<std::vector<float>> Floats(size_t index, std::string_view what) const;
  // Whether an input is omitted, or a constant without elements.
  bool IsEmpty(size_t index) const;

  Value* Constant(std::string_view role, const Tensor& tensor) const;
  Value* Constant(std::string_view role, std::span<const int64_t> values) const;
  // A scalar of the first input's element type.
  absl::StatusOr<Value*> Scalar(std::string_view role, float value) const;

  // These remove a constant that the node was the last to read.
  void SetInput(size_t index, Value* value) const;
  void KeepInputs(size_t count) const;
  // Refuses if a further output is used.
  absl::Status KeepOutputs(size_t count) const;

  // Adds a node with one output before this one.
  Node& Before(std::string_view op_type, std::initializer_list<Value*> inputs) const;
  // Adds a node after this one that takes over its first output. Its inputs are what this node now
  // makes in that place, then `more`.
  Node& After(std::string_view op_type, std::initializer_list<Value*> more = {}) const;

 private:
  std::string NameFor(std::string_view role) const;

  Node& node_;
  int64_t version_;
  Direction direction_;
  RewriteState& state_;
  PassContext& context_;
};

}  // namespace onnxmill
