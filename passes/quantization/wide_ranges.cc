#include "passes/quantization/wide_ranges.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "engine/edit/output_ranges.h"
#include "passes/quantization/attention_inputs.h"
#include "passes/quantization/delicate_layers.h"

namespace onnxmill {
namespace {

// About three quarters of a text are this many of its tokens.
constexpr int64_t kMostFrequentTokens = 8192;
// A smaller part would be no weight, and stay float.
constexpr uint64_t kLeastPartValues = 4096;

struct WideRange {
  const SharedWeight* weight;
  ChannelRange channels;
};

ChannelRange WholeOf(const SharedWeight& weight) {
  return {0, static_cast<int64_t>(weight.job().lines())};
}

uint64_t BytesToWiden(const QuantizeJob& job, int64_t lines) {
  return lines * job.groups_in_line() * (job.group_size + 1) / 2;
}

// The `size` tokens in a row that are counted most.
ChannelRange MostFrequent(std::span<const uint64_t> counts, int64_t size) {
  constexpr int64_t kStep = 64;
  std::vector<uint64_t> before(counts.size() + 1);
  std::inclusive_scan(counts.begin(), counts.end(), before.begin() + 1);
  int64_t best = 0;
  for (int64_t begin = 0; begin + size < std::ssize(before); begin += kStep) {
    // A range in the middle takes one layer more, so it has to be clearly better.
    if (10 * (before[begin + size] - before[begin]) > 11 * (before[best + size] - before[best])) {
      best = begin;
    }
  }
  return {best, best + size};
}

// The first, the last, the second, and so on.
std::vector<WideRange> FromBothEnds(const std::vector<WideRange>& ranges) {
  std::vector<WideRange> sorted(ranges.size());
  for (size_t i = 0; i < ranges.size(); ++i) {
    sorted[i] = ranges[i % 2 == 0 ? i / 2 : ranges.size() - 1 - (i / 2)];
  }
  return sorted;
}

class RangeChooser {
 public:
  RangeChooser(const Model& model, std::span<const SharedWeight> weights, const Analysis& analysis)
      : attention_(FindAttentionInputs(model, analysis)), final_values_(FindFinalValues(model)) {
    absl::flat_hash_map<const Node*, const SharedWeight*> by_layer;
    for (const SharedWeight& weight : weights) {
      if (weight.job().layout != CodeLayout::kLines || weight.job().bits != 4) continue;
      QuantizeJob plain = weight.job();
      plain.type = DataType::kFloat;
      left_ += BytesThatByteScalesSave(plain);
      for (const auto& [node, operand] : weight.layers()) by_layer[node] = &weight;
    }
    absl::flat_hash_set<const SharedWeight*> seen;
    for (const Node* node : model.graph().NodesInOrder()) {
      const auto found = by_layer.find(node);
      if (found != by_layer.end() && !node->is("Gather") && seen.insert(found->second).second) {
        Sort(*node, *found->second);
      }
    }
  }

  // In the order of what they gained for each byte in the models that were measured.
  std::map<const SharedWeight*, ChannelRange> Choose(std::span<const uint64_t> token_counts) && {
    const uint64_t for_heads = left_ / 3;
    Take(FromBothEnds(values_));
    for (const SharedWeight* head : heads_) {
      const int64_t tokens = WholeOf(*head).end;
      const auto affordable =
          static_cast<int64_t>(for_heads / heads_.size() / BytesToWiden(head->job(), 1));
      const int64_t size = std::min({kMostFrequentTokens, tokens / 4, affordable}) / 16 * 16;
      const bool is_counted =
          2 * std::ssize(token_counts) > tokens && std::ssize(token_counts) <= tokens;
      Take(std::array{
          WideRange{head, MostFrequent(is_counted ? token_counts : token_counts.first(0), size)}});
    }
    Take(FromBothEnds(interleaved_));
    const std::vector<WideRange> narrowing = FromBothEnds(narrowing_);
    Take(std::span(narrowing).first(2 * narrowing.size() / 5));
    Take(FromBothEnds(keys_));
    Take(narrowing);
    return std::move(chosen_);
  }

 private:
  void Sort(const Node& layer, const SharedWeight& weight) {
    const QuantizeJob& job = weight.job();
    if (const auto found = attention_.find(&layer); found != attention_.end()) {
      const auto& [keys, values] = found->second;
      // Where keys and values take turns head by head, no range has the values alone.
      if (values) (values == keys ? interleaved_ : values_).push_back({&weight, *values});
      if (keys) keys_.push_back({&weight, *keys});
    } else if (job.lines() >= 2 * job.line_length() &&
               final_values_.contains(layer.optional_output(0))) {
      heads_.push_back(&weight);
    } else if (job.line_length() >= 2 * job.lines()) {
      narrowing_.push_back({&weight, WholeOf(weight)});
    }
  }

  static bool CanBeSplitOff(const SharedWeight& weight, ChannelRange range) {
    const int64_t lines = WholeOf(weight).end;
    if (range.begin < 0 || range.begin >= range.end || range.end > lines) return false;
    if (range == WholeOf(weight)) return true;
    const auto is_too_small = [&](int64_t part) {
      return part > 0 && part * weight.job().line_length() < kLeastPartValues;
    };
    const auto splits = [](const LayerId& it) {
      return OutputSplitter::SizeOf(*it.first).has_value();
    };
    return std::ranges::none_of(Ints{range.begin, range.end - range.begin, lines - range.end},
                                is_too_small) &&
           std::ranges::all_of(weight.layers(), splits);
  }

  // A weight has one range, which grows to take in another.
  void Take(std::span<const WideRange> ranges) {
    for (auto [weight, range] : ranges) {
      const auto earlier = chosen_.find(weight);
      int64_t paid = 0;
      if (earlier != chosen_.end()) {
        range = {std::min(range.begin, earlier->second.begin),
                 std::max(range.end, earlier->second.end)};
        paid = earlier->second.end - earlier->second.begin;
      }
      const bool is_split = earlier == chosen_.end() && range != WholeOf(*weight);
      const uint64_t cost =
          BytesToWiden(weight->job(), range.end - range.begin - paid) + (is_split ? 4 * kKiB : 0);
      if (cost > left_ || !CanBeSplitOff(*weight, range)) continue;
      left_ -= cost;
      chosen_[weight] = range;
    }
  }

  AttentionInputs attention_;
  ValueSet final_values_;
  uint64_t left_ = 0;
  // Each in the order of the model.
  std::vector<WideRange> values_;
  std::vector<WideRange> interleaved_;
  std::vector<WideRange> keys_;
  std::vector<WideRange> narrowing_;
  std::vector<const SharedWeight*> heads_;
  std::map<const SharedWeight*, ChannelRange> chosen_;
};

}  // namespace

KeptNodes SplitOffWideRanges(Model& model, std::span<const SharedWeight> weights,
                             std::span<const uint64_t> token_counts, EditContext& context) {
  Analysis analysis = Analysis::OfModel(model, context.reader(), Hints::kShapes);
  OutputSplitter splitter(analysis);
  KeptNodes wide;
  for (const auto& [weight, range] : RangeChooser(model, weights, analysis).Choose(token_counts)) {
    Ints ends = {range.begin, range.end, WholeOf(*weight).end};
    std::erase(ends, 0);
    ends.erase(std::ranges::unique(ends).begin(), ends.end());
    for (const PlannedWeight& holder : weight->holders) {
      for (const Layer& layer : holder.layers) {
        wide.emplace(splitter.Split(*layer.node, ends)[range.begin > 0 ? 1 : 0], "it gains most");
      }
    }
    if (ends.size() > 1) context.Count("weights_split");
  }
  return wide;
}

}  // namespace onnxmill
