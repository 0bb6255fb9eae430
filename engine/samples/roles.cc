#include "engine/samples/roles.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// The words of a name. Punctuation parts them, and so does a change of case or to a digit:
// "pastKV.0" has "past", "kv" and "0".
class Words {
 public:
  explicit Words(std::string_view name) {
    for (size_t i = 0; i < name.size(); ++i) {
      const char before = i > 0 ? name[i - 1] : ' ';
      const bool is_in_a_word = absl::ascii_isalnum(name[i]) || !absl::ascii_isascii(name[i]);
      const bool is_new_word = absl::ascii_isdigit(name[i]) != absl::ascii_isdigit(before) ||
                               (absl::ascii_isupper(name[i]) && absl::ascii_islower(before));
      if ((!is_in_a_word || is_new_word) && text_.back() != ' ') text_ += ' ';
      if (is_in_a_word) text_ += absl::ascii_tolower(name[i]);
    }
    if (text_.back() != ' ') text_ += ' ';
  }

  bool Are(std::string_view phrase) const { return text_ == absl::StrCat(" ", phrase, " "); }

  // Each phrase is one or more whole words.
  bool Have(std::initializer_list<std::string_view> phrases) const {
    return std::ranges::any_of(phrases, [&](std::string_view it) {
      return absl::StrContains(text_, absl::StrCat(" ", it, " "));
    });
  }

  bool HaveOneThatBegins(std::string_view start) const {
    return absl::StrContains(text_, absl::StrCat(" ", start));
  }

  // Those that an output shares with the input that takes it back: "present.0.key" and
  // "past_key_values.0.key" both leave "0" and "key".
  std::vector<std::string> WithoutDirection() const {
    const Words directions(
        "past present prev previous next new updated in input out output n r cache cached kv");
    std::vector<std::string> words =
        absl::StrSplit(absl::StrReplaceAll(text_, {{" key values ", " "}, {" key value ", " "}}),
                       ' ', absl::SkipEmpty());
    std::erase_if(words, [&](const std::string& it) { return directions.Have({it}); });
    return words;
  }

 private:
  std::string text_ = " ";  // Each word is between two spaces.
};

bool NameACache(const Words& words) {
  if (words.Are("past") || words.Have({"cache", "caches", "cached", "kvcache", "past key",
                                       "past keys", "past value", "past kv"})) {
    return true;
  }
  return std::ranges::any_of(std::string_view("0123456789"), [&](char digit) {
    // Without a layer's number, "past_values" is the history of a time series.
    return words.HaveOneThatBegins(std::string("past ") + digit) ||
           words.HaveOneThatBegins(std::string("past values ") + digit);
  });
}

// The node that makes a value, behind those that only move it or add a bias.
const Node* MakerOf(const Value* value) {
  const Node* node = value != nullptr ? value->producer() : nullptr;
  while (node != nullptr &&
         (MovesValues(*node) || Has(*node, kMarksQuantization) || node->is("Add"))) {
    const auto computed = std::ranges::find_if(
        node->inputs(), [](const Value* it) { return it != nullptr && !it->stored(); });
    node = computed != node->inputs().end() ? (*computed)->producer() : nullptr;
  }
  return node;
}

// Whether `is_source` holds for a node whose result reaches `output` through uses that `passes`. It
// looks at the nearest few hundred.
bool IsShapedBy(const Value& output, bool (*is_source)(const Node&), bool (*passes)(const Use&)) {
  constexpr size_t kMostValues = 512;
  std::vector<const Value*> values = {&output};
  ValueSet seen;
  for (size_t next = 0; next < std::min(values.size(), kMostValues); ++next) {
    Node* node = values[next]->producer();
    if (node == nullptr) continue;
    if (is_source(*node)) return true;
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const Value* input = node->inputs()[i];
      if (input != nullptr && !input->stored() && passes({node, i}) && seen.insert(input).second) {
        values.push_back(input);
      }
    }
  }
  return false;
}

bool ChoosesRows(const Node& node) {
  return node.is("NonMaxSuppression") || node.is("TopK") || node.is("NonZero") ||
         node.is("Compress");
}

// A scatter puts rows back in their places.
bool KeepsRows(const Use& use) {
  const Node& node = *use.node;
  return !node.op_type().starts_with("Scatter") &&
         (Has(node, kLooksUp | kElementwise | kKeepsDims) || node.is("ArgMax") ||
          node.is("ReduceMax") || TraitsOf(node).moved.contains(use.index));
}

bool CountsRows(const Node& node) {
  const Value* input = node.optional_input(0);
  return Has(node, kReadsOnlyDims) && input != nullptr &&
         IsShapedBy(*input, ChoosesRows, KeepsRows);
}

bool IsARanking(const Value& output) {
  return IsShapedBy(
      output, [](const Node& it) { return it.is("TopK") && it.Int("axis", -1) != 0; },
      [](const Use& use) {
        const Value* first = use.node->optional_input(0);
        const std::optional<Tensor> table = first != nullptr ? first->stored() : std::nullopt;
        return Has(*use.node, kElementwise | kKeepsDims) || use.node->is("GatherElements") ||
               (use.node->is("Gather") && table && table->rank() == 1);
      });
}

// Integers that floats were rounded to, as the pixels of an image are.
bool IsRounded(const Value& output) {
  const auto rounds = [](const Node& it) {
    const std::optional<DataType> type = it.is("Cast") ? ToDataType(it.Int("to", 0)) : std::nullopt;
    return (type && IsInteger(*type)) || it.is("QuantizeLinear");
  };
  const auto makes_labels = [](const Node& it) {
    return Has(it, kCounts) || !IsDefaultDomain(it.domain()) ||
           (Has(it, kJumps) && !Has(it, kKeepsLarge));
  };
  return IsShapedBy(output, rounds,
                    [](const Use& use) { return TraitsOf(*use.node).moved.contains(use.index); }) &&
         !IsShapedBy(output, makes_labels,
                     [](const Use& use) { return KeepsRows(use) && !Has(*use.node, kLooksUp); });
}

bool HoldsConfidences(const Value& output) {
  return IsShapedBy(
      output, [](const Node& it) { return it.is("Sigmoid") || it.is("Softmax"); },
      [](const Use& use) {
        return TraitsOf(*use.node).moved.contains(use.index) || use.node->is("Mul") ||
               Has(*use.node, kMarksQuantization | kReduces);
      });
}

// The cache or the state that `output` continues: by its name, or because it appends to that cache.
const ModelInput* InputThatTakesBack(const Value& output, const Words& words,
                                     std::span<const ModelInput> inputs) {
  const bool is_named_so =
      words.Have({"present", "past", "cache", "caches", "cached", "kvcache", "state", "states"});
  const std::vector<std::string> own = words.WithoutDirection();
  const Node* node = output.producer();
  const Value* extended = node != nullptr && node->is("Concat") ? node->optional_input(0) : nullptr;
  const auto found = std::ranges::find_if(inputs, [&](const ModelInput& input) {
    const bool is_cache = input.role == v1::ROLE_CACHE && IsFloat(input.type);
    if (is_cache && extended != nullptr && extended->name() == input.name) return true;
    return is_named_so && (is_cache || input.role == v1::ROLE_STATE) &&
           Words(input.name).WithoutDirection() == own;
  });
  return found != inputs.end() ? &*found : nullptr;
}

v1::Role RoleOfResult(const Value& output, const Words& words) {
  if (words.Have({"logit", "logits"})) return v1::ROLE_LOGITS;
  if (words.Have({"embed", "embeds", "embedding", "embeddings", "hidden", "feature", "features"})) {
    return v1::ROLE_FEATURES;
  }
  if (IsShapedBy(output, ChoosesRows, KeepsRows)) return v1::ROLE_LIST;
  if (IsShapedBy(output, CountsRows, KeepsRows)) return v1::ROLE_QUANTITY;
  // Whatever follows it, such as the layers that make masks, has a row for each detection.
  if (IsShapedBy(
          output, [](const Node& it) { return it.is("NonMaxSuppression"); },
          [](const Use&) { return true; })) {
    return v1::ROLE_LIST;
  }
  if (IsRounded(output)) return v1::ROLE_QUANTITY;
  if (words.Have({"box", "boxes", "bbox", "bboxes"})) return v1::ROLE_BOXES;
  if (words.Have({"state", "states"})) return v1::ROLE_UNSPECIFIED;
  const Node* node = MakerOf(&output);
  if (node != nullptr && node->is("Sigmoid")) {
    const Node* layer = MakerOf(node->optional_input(0));
    const bool is_map = layer != nullptr && (layer->is("Conv") || layer->is("ConvTranspose"));
    if (is_map) return v1::ROLE_FEATURES;
  }
  if (node != nullptr && node->is("LogSoftmax")) return v1::ROLE_LOGITS;
  const bool is_dense = node != nullptr && (TraitsOf(*node).weight == WeightUse::kMatrix ||
                                            Has(*node, kRestoresWeight));
  return is_dense || words.Have({"score", "scores"}) ? v1::ROLE_SCORES : v1::ROLE_UNSPECIFIED;
}

}  // namespace

v1::Role RoleOf(const ModelInput& input) {
  if (input.type == DataType::kString) return v1::ROLE_UNSPECIFIED;
  const Words words(input.name);
  if (words.Have({"mask", "masks"})) return v1::ROLE_MASK;
  if (words.Have({"token type", "token types", "segment id", "segment ids"})) {
    return v1::ROLE_TOKEN_TYPES;
  }
  if (IsFloat(input.type) ? NameACache(words) : words.Are("use cache branch")) {
    return v1::ROLE_CACHE;
  }
  if (words.Have({"hidden state", "hidden states"})) return v1::ROLE_FEATURES;
  if (IsInteger(input.type)) {
    if (words.Have({"position", "positions"})) return v1::ROLE_POSITIONS;
    if (words.Are("sr") || words.Have({"sample rate", "sampling rate"})) {
      return v1::ROLE_SAMPLE_RATE;
    }
    if (words.Have({"length", "lengths", "len", "lens"})) return v1::ROLE_LENGTHS;
    if (input.table_rows || words.Have({"ids", "token", "tokens"})) return v1::ROLE_TOKENS;
  }
  return words.Have({"state", "states"}) ? v1::ROLE_STATE : v1::ROLE_UNSPECIFIED;
}

bool FollowsFromOtherInputs(v1::Role role) {
  return role == v1::ROLE_MASK || role == v1::ROLE_CACHE || role == v1::ROLE_POSITIONS ||
         role == v1::ROLE_TOKEN_TYPES;
}

OutputRole RoleOf(const Value& output, std::span<const ModelInput> inputs) {
  const Words words(output.name());
  const ModelInput* input = InputThatTakesBack(output, words, inputs);
  return input != nullptr ? OutputRole{input->role, input->name}
                          : OutputRole{RoleOfResult(output, words), "", HoldsConfidences(output),
                                       IsARanking(output)};
}

AxisRole RoleOfAxis(std::string_view name) {
  using enum AxisRole;
  const Words words(name);
  for (const auto& [start, role] :
       std::initializer_list<std::pair<std::string_view, AxisRole>>{{"batch", kBatch},
                                                                    {"total", kTotalLength},
                                                                    {"past", kPastLength},
                                                                    {"channel", kChannels},
                                                                    {"height", kHeight},
                                                                    {"width", kWidth},
                                                                    {"seq", kLength},
                                                                    {"len", kLength}}) {
    if (words.HaveOneThatBegins(start)) return role;
  }
  return kOther;
}

}  // namespace onnxmill
