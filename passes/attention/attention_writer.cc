#include "passes/attention/attention_writer.h"

#include <optional>
#include <utility>
#include <vector>

#include "engine/rewrite/decomposition_rules.h"
#include "passes/attention/mask.h"

namespace onnxmill {
namespace {

class AttentionWriter {
 public:
  AttentionWriter(const Scores& scores, const AttentionOperands& operands, AttentionForm form,
                  Analysis& analysis, SizeLists& sizes)
      : scores_(scores),
        in_(operands),
        is_standard_(form == AttentionForm::kStandard),
        heads_(operands.queries.groups()),
        sizes_(sizes),
        b_(analysis, *scores.mixture) {}

  void Write() {
    std::vector<Value*> replaced(b_.node().inputs().begin(), b_.node().inputs().end());
    TakeOperands();
    const AddedMask added = WriteMask(scores_, heads_, b_);
    Node& attention = AddOperator(added.mask != nullptr ? Spread(added.mask) : nullptr);
    Value* mixed = attention.output();
    if (added.sees != nullptr) mixed = Zeroed(mixed, added.sees);
    if (gives_rows_) ShortenTheWayOn(mixed);
    BecomeTheMixture(mixed);
    b_.Release(std::move(replaced));
    if (!in_.cache) return;
    for (size_t index = 1; Node* append : {in_.cache->keys, in_.cache->values}) {
      Value* present = append->output();
      // A cache that is no output has gone with its readers. ONNX Runtime wants one all the same.
      if (append->is_removed()) {
        present = &b_.graph().NewValue("present");
      } else {
        append->set_output(0, nullptr);
        b_.Remove(*append);
      }
      attention.set_output(index++, present);
    }
  }

 private:
  // Rows spare the Transposes, but only if all three come as rows. MultiHeadAttention takes nothing
  // else, except for keys and values without a cache.
  void TakeOperands() {
    const bool come_as_rows = in_.keys.by_token() && in_.values.by_token();
    gives_rows_ = !is_standard_ || (come_as_rows && in_.queries.by_token());
    const bool takes_rows = is_standard_ ? gives_rows_ : come_as_rows || in_.cache;
    const auto take = [&](const HeadTrace& trace, bool as_rows) {
      const HeadTrace::Scaled it = as_rows ? trace.AsRows(b_) : trace.AsHeads(b_);
      scale_ *= it.scale;
      return it.value;
    };
    inputs_ = {take(in_.queries, gives_rows_), take(in_.keys, takes_rows),
               take(in_.values, takes_rows)};
  }

  Value* QueryCount() { return SizeOnAxis(b_, inputs_.front(), gives_rows_ ? 1 : 2); }
  Value* Shared(Dim size, Value* list) {
    Value*& first = sizes_[size];
    if (first == nullptr || !b_.graph().CanSee(*first)) first = list;
    return first;
  }

  // ONNX Runtime wants a row of the mask for each query. For MultiHeadAttention, its WebGPU kernels
  // also want a mask for each head and each entry of the batch.
  Value* Spread(Value* mask) {
    const std::optional<Dims> dims = b_.facts(mask).dims;
    if (is_standard_ && dims && (*dims)[2] == in_.queries.tokens()) return mask;
    Value* one = b_.Constant("one", Ints{1});
    Value* batch =
        is_standard_ ? one : Shared(in_.queries.batch(), SizeOnAxis(b_, inputs_.front(), 0));
    Value* heads = is_standard_ ? one : b_.Constant("heads", Ints{heads_});
    Value* rows = Shared(in_.queries.tokens(), QueryCount());
    return b_.Op("Expand", {mask, b_.Op("Concat", {batch, heads, rows, one}, {{"axis", 0}})});
  }

  Node& AddOperator(Value* mask) {
    std::vector<Value*> inputs = inputs_;
    if (!is_standard_) inputs.resize(5);  // It has a bias and a mask of padding there.
    inputs.push_back(mask);
    if (in_.cache) {
      inputs.push_back(in_.cache->keys->inputs().front());
      inputs.push_back(in_.cache->values->inputs().front());
    }
    while (inputs.back() == nullptr) inputs.pop_back();
    const auto scale = static_cast<float>(scale_ * in_.scale_of_cache * ScaleOf(scores_));
    if (!is_standard_) {
      return b_.Add("com.microsoft.MultiHeadAttention", inputs, 1,
                    {{"num_heads", heads_}, {"scale", scale}});
    }
    Node& node =
        gives_rows_
            ? b_.Add(
                  "Attention", inputs, 1,
                  {{"q_num_heads", heads_}, {"kv_num_heads", in_.keys.groups()}, {"scale", scale}})
            : b_.Add("Attention", inputs, 1, {{"scale", scale}});
    if (scores_.is_softmax_in_float32) {
      node.SetInt("softmax_precision", static_cast<int64_t>(DataType::kFloat));
    }
    return node;
  }

  Value* Split(Value* rows) { return SplitIntoHeads(b_, rows, heads_, in_.values.width()); }

  Value* Zeroed(Value* mixed, Value* sees) {
    if (!gives_rows_) return b_.Op("Mul", {mixed, sees});
    if (b_.facts(sees).size(1) == 1) return b_.Op("Mul", {mixed, b_.OnAxis("Squeeze", sees, 1)});
    Value* zeroed = b_.Op("Mul", {Split(mixed), SwapHeadsAndTokens(b_, sees)});
    return b_.Op("Reshape",
                 {zeroed, b_.Constant("shape", Ints{0, 0, heads_ * in_.values.width()})});
  }

  // The value in which the model has joined the heads again comes straight from the rows.
  void ShortenTheWayOn(Value* rows) {
    const auto trace = HeadTrace::Onward(*b_.node().output(), {.heads = heads_}, b_.analysis());
    const std::optional<HeadTrace::Scaled> joined = trace ? trace->by_token() : std::nullopt;
    if (!joined || joined->value == b_.node().output()) return;
    Dims target = *b_.facts(joined->value).dims;
    target[0] = target[1] = 0;
    NodeBuilder last(b_.analysis(), *joined->value->producer());
    if (target.size() == 3) {
      last.Become("Identity", {rows});
    } else {
      last.Become("Reshape", {rows, last.Constant("shape", *Numbers(target))});
    }
  }

  void BecomeTheMixture(Value* mixed) {
    if (gives_rows_) mixed = SwapHeadsAndTokens(b_, Split(mixed));
    if (b_.result().rank() == 4) {
      b_.Become("Identity", {mixed});
      return;
    }
    Value* shape = b_.Op("Concat",
                         {b_.Constant("rest", Ints{-1}), QueryCount(),
                          b_.Constant("width", Ints{in_.values.width()})},
                         {{"axis", 0}});
    b_.Become("Reshape", {mixed, shape});
  }

  const Scores& scores_;
  const AttentionOperands& in_;
  bool is_standard_;
  int64_t heads_;
  SizeLists& sizes_;
  NodeBuilder b_;               // Of the MatMul with the values.
  std::vector<Value*> inputs_;  // The queries, keys and values.
  double scale_ = 1;            // That those were multiplied by.
  bool gives_rows_ = false;
};

}  // namespace

void WriteAttention(const Scores& scores, const AttentionOperands& operands, AttentionForm form,
                    Analysis& analysis, SizeLists& sizes) {
  AttentionWriter(scores, operands, form, analysis, sizes).Write();
}

}  // namespace onnxmill
