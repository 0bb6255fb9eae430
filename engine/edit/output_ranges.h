// Splits a layer into one for each range of its output channels, and a table into one for each
// range of its rows. No weight is read: each part describes a part of the whole.
//
//   MatMul(x, w)    ->  Concat(MatMul(x, w[:, :n]), MatMul(x, w[:, n:]))
//   Gather(w, ids)  ->  Where(ids < n, Gather(w[:n], ids or 0), Gather(w[n:], ids - n or 0))

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "engine/edit/builder.h"

namespace onnxmill {

class OutputSplitter {
 public:
  struct Size {
    int64_t outputs;
    uint64_t bytes;  // Of the weight, as the layer computes with it.
  };

  // Empty unless it is a MatMul, a Gemm, a MatMulNBits or a Gather that can be split. Its weight is
  // a constant matrix, perhaps behind Transposes, Casts and the like.
  static std::optional<Size> SizeOf(const Node& layer);

  explicit OutputSplitter(Analysis& analysis) : analysis_(analysis) {}

  // `ends` rise to the number of outputs. Returns the new layer of each range. Layers that share a
  // weight, and are split alike, share its parts.
  std::vector<Node*> Split(Node& layer, std::span<const int64_t> ends);

 private:
  // From `begin` to `end`, of `whole` equal parts.
  struct Range {
    int64_t begin;
    int64_t end;
    int64_t whole;
  };

  Value* PartOfConstant(const Value& constant, int64_t axis, Range range);
  Value* PartOf(Value* weight, int64_t axis, Range range, NodeBuilder& b);
  Node& ProductFor(Range range, NodeBuilder& b);
  std::vector<Node*> SplitProduct(std::span<const int64_t> ends, NodeBuilder& b);
  std::vector<Node*> SplitLookup(std::span<const int64_t> ends, NodeBuilder& b);

  Analysis& analysis_;
  // By the whole, the axis and the range. Values that share their bytes go on sharing them.
  std::map<std::tuple<const Value*, int64_t, int64_t, int64_t>, Value*> parts_;
  std::map<std::tuple<PayloadPtr, Ints, int64_t, int64_t, int64_t>, PayloadPtr> payloads_;
};

}  // namespace onnxmill
