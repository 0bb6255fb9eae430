#include "passes/attention/operands.h"

#include <algorithm>
#include <utility>

#include "engine/analysis/parameters.h"

namespace onnxmill {
namespace {

// Of those that are found by trying each number.
constexpr int64_t kMostHeadsTried = 128;

std::optional<AttentionOperands> Traced(const Scores& scores, int64_t heads, int64_t repeats,
                                        const Analysis& analysis) {
  using Start = HeadTrace::Start;
  const std::span<Value* const> factors = scores.product->inputs();
  auto queries = HeadTrace::Back(*factors[0], {Start::kByHead, heads, 1, true}, analysis);
  auto keys = HeadTrace::Back(*factors[1], {Start::kTransposed, heads, repeats, true}, analysis);
  auto values =
      HeadTrace::Back(*scores.mixture->inputs()[1], {Start::kByHead, heads, repeats}, analysis);
  if (!queries || !keys || !values) return std::nullopt;
  return AttentionOperands{*std::move(queries), *std::move(keys), *std::move(values)};
}

// Where heads share an axis with the batch, their number is the one that all three were split by.
int64_t HeadsOf(const Scores& scores, const Analysis& analysis) {
  if (scores.heads) return *scores.heads;
  for (int64_t heads = kMostHeadsTried; heads > 1; --heads) {
    const std::optional<AttentionOperands> it = Traced(scores, heads, 1, analysis);
    if (it && it->queries.is_arranged() && it->keys.is_arranged() && it->values.is_arranged()) {
      return heads;
    }
  }
  return 1;
}

// The Concat of a past and as many new tokens as there are queries, if only the attention reads it.
Node* AppendBehind(const HeadTrace& trace, const HeadTrace& queries, const Scores& scores,
                   const Analysis& analysis) {
  const std::optional<HeadTrace::Scaled> whole = trace.by_head();
  Node* node = whole ? whole->value->producer() : nullptr;
  if (node == nullptr || !node->is("Concat") || node->inputs().size() != 2 ||
      &node->graph() != &scores.mixture->graph() || AxisOf(node->Int("axis", 0), 4) != 2 ||
      !trace.IsPrivateUpTo(*whole->value)) {
    return nullptr;
  }
  const Facts& fresh = analysis.Of(node->inputs().back());
  return fresh.rank() == 4 && (*fresh.dims)[2] == queries.tokens() ? node : nullptr;
}

void TakeInCache(AttentionOperands& it, const Scores& scores, const Analysis& analysis) {
  const CacheAppends cache = {AppendBehind(it.keys, it.queries, scores, analysis),
                              AppendBehind(it.values, it.queries, scores, analysis)};
  if (cache.keys == nullptr || cache.values == nullptr || cache.keys == cache.values) return;
  std::optional<HeadTrace> keys = HeadTrace::Back(*cache.keys->inputs().back(), {}, analysis);
  std::optional<HeadTrace> values = HeadTrace::Back(*cache.values->inputs().back(), {}, analysis);
  if (!keys || !values) return;
  it = {it.queries, *std::move(keys), *std::move(values), it.keys.by_head()->scale, cache};
}

}  // namespace

absl::StatusOr<AttentionOperands> FindOperandsOf(const Scores& scores, bool takes_groups,
                                                 const Analysis& analysis) {
  for (const Node* node : {scores.product, scores.mixture}) {
    if (analysis.Of(node->inputs()[0]).rank() != analysis.Of(node->inputs()[1]).rank()) {
      return Error(Reason::kCannotConvert, "the sides of a MatMul have different ranks");
    }
  }
  const int64_t heads = HeadsOf(scores, analysis);
  std::optional<AttentionOperands> found = Traced(scores, heads, 1, analysis);
  if (!found) {
    return Error(Reason::kCannotConvert, "the number or the width of its heads is not known");
  }
  const int64_t groups = found->keys.groups();
  if (found->queries.groups() != heads || found->values.groups() != groups ||
      (groups != heads && !takes_groups)) {
    return Error(Reason::kCannotConvert, "its MatMuls spread one head over several");
  }
  const Facts& mixed = analysis.Of(scores.mixture->output());
  for (const HeadTrace* it : {&found->queries, &found->keys, &found->values}) {
    if (it->batch() == 1 && mixed.size(0) != (mixed.rank() == 3 ? heads : 1)) {
      return Error(Reason::kCannotConvert, "its MatMuls spread one entry over the batch");
    }
  }
  for (int64_t repeats = std::min(groups, kMostHeadsTried); takes_groups && repeats > 1;
       --repeats) {
    std::optional<AttentionOperands> grouped =
        groups % repeats == 0 ? Traced(scores, heads, repeats, analysis) : std::nullopt;
    if (grouped && grouped->keys.is_arranged() && grouped->values.is_arranged()) {
      found = std::move(grouped);
      break;
    }
  }
  TakeInCache(*found, scores, analysis);
  return *std::move(found);
}

}  // namespace onnxmill
