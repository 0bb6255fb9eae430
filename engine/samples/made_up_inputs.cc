#include "engine/samples/made_up_inputs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <random>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/ir/value_index.h"
#include "engine/samples/roles.h"
#include "engine/tensor/float_cast.h"

namespace onnxmill {
namespace {

constexpr uint64_t kMaxElements = uint64_t{1} << 28;
// Each combination of this many is tried. Any more follow the first ones.
constexpr int64_t kMaxSwitches = 3;
constexpr int kSequenceLength = 3;

std::string WithoutSpaces(std::string_view name) { return absl::StrReplaceAll(name, {{" ", ""}}); }

// Gives each dynamic dimension one size, wherever it appears.
class Sizes {
 public:
  Sizes(const TrialSettings& settings, SizeGuess guess) : guess_(guess) {
    for (const auto& [name, size] : settings.dims) given_[WithoutSpaces(name)] = size;
  }

  int64_t Of(const ModelInput& input, int axis) {
    const DeclaredDim& dim = input.shape->dim(axis);
    if (const std::optional<int64_t> size = FixedSize(dim)) return *size;
    // A word that stands for no size in particular, such as "None", may still be given one.
    const bool is_named = !SymbolOf(dim).empty() || given_.contains(dim.dim_param());
    const std::string name = is_named ? dim.dim_param() : absl::StrCat(input.name, "[", axis, "]");
    const std::string key = WithoutSpaces(name);
    seen_.push_back(key);
    if (const auto known = sizes_.find(name); known != sizes_.end()) return known->second;
    if (given_.contains(key)) return sizes_[name] = given_[key];
    if (!is_named) return sizes_[name] = ByPlace(input, axis);
    return sizes_[name] = EvaluateSymbol(
               key, [&](const std::string& atom) { return Atom(atom, input, axis); });
  }

  absl::Status CheckGivenNames() const {
    for (const auto& [name, size] : given_) {
      if (std::ranges::count(seen_, name) > 0) continue;
      std::vector<std::string> known;
      known.reserve(sizes_.size());
      for (const auto& entry : sizes_) known.push_back(entry.first);
      return Error(Reason::kBadUsage,
                   "`dims`: ", UnknownName("dynamic dimension", name, known).message());
    }
    return absl::OkStatus();
  }

  const std::map<std::string, int64_t>& all() const { return sizes_; }
  // How many earlier tokens a decoder is given.
  int64_t past() const { return past_; }

 private:
  int64_t Atom(const std::string& name, const ModelInput& input, int axis) {
    seen_.push_back(name);
    auto [entry, is_new] = atoms_.try_emplace(name);
    if (is_new) entry->second = given_.contains(name) ? given_[name] : ByName(name, input, axis);
    if (RoleOfAxis(name) == AxisRole::kPastLength) past_ = entry->second;
    return entry->second;
  }

  int64_t ByName(std::string_view name, const ModelInput& input, int axis) const {
    switch (RoleOfAxis(name)) {
      case AxisRole::kBatch:
        return guess_.batch;
      case AxisRole::kTotalLength:
        return Given("past", guess_.past) + Given("sequence_length", guess_.length);
      case AxisRole::kPastLength:
        return guess_.past;
      case AxisRole::kChannels:
        return 3;
      case AxisRole::kHeight:
        return guess_.height;
      case AxisRole::kWidth:
        return guess_.width;
      case AxisRole::kLength:
        return guess_.length;
      case AxisRole::kOther:
        break;
    }
    return ByPlace(input, axis);
  }

  int64_t ByPlace(const ModelInput& input, int axis) const {
    const int rank = input.shape->dim_size();
    const auto is_colours = [&](int at) {
      return input.shape->dim(at).dim_value() == 3 || input.shape->dim(at).dim_value() == 1;
    };
    if (input.role == v1::ROLE_CACHE && axis > 0 && axis == rank - 2) return guess_.past;
    if (rank == 4 && axis >= 2 && is_colours(1)) return axis == 2 ? guess_.height : guess_.width;
    if (rank == 4 && axis > 0 && is_colours(3)) return axis == 1 ? guess_.height : guess_.width;
    // A recurrent state has its layers first.
    const bool is_state_batch = axis == 1 && rank == 3 &&
                                (input.role == v1::ROLE_STATE || input.role == v1::ROLE_FEATURES) &&
                                input.shape->dim(0).has_dim_value();
    return (axis == 0 && rank > 1) || is_state_batch ? guess_.batch : guess_.length;
  }

  int64_t Given(std::string_view prefix, int64_t otherwise) const {
    const auto found =
        std::ranges::find_if(given_, [&](const auto& it) { return it.first.starts_with(prefix); });
    return found == given_.end() ? otherwise : found->second;
  }

  SizeGuess guess_;
  std::map<std::string, int64_t> given_;
  std::map<std::string, int64_t> atoms_;
  std::map<std::string, int64_t> sizes_;
  std::vector<std::string> seen_;
  int64_t past_ = 0;
};

class Filler {
 public:
  Filler(const ModelInput& input, std::vector<int64_t> dims, uint64_t seed, int64_t past,
         int64_t length)
      : input_(input),
        role_(input.role),
        dims_(std::move(dims)),
        count_(*ElementCount(dims_)),
        past_(past),
        length_(length) {
    std::vector<uint32_t> words(input.name.begin(), input.name.end());
    words.insert(words.end(), {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)});
    std::seed_seq sequence(words.begin(), words.end());
    random_.seed(sequence);
  }

  bool is_switch() const { return input_.type == DataType::kBool && role_ != v1::ROLE_MASK; }

  bool is_stacked() const { return input_.is_stacked; }

  absl::StatusOr<NamedValue> Make(bool switch_is_on) {
    NamedValue value = {input_.name};
    if (input_.image) {
      ABSL_ASSIGN_OR_RETURN(Tensor image, input_.image->Normalized(Pixels(*input_.image)));
      value.parts.push_back(std::move(image));
      return value;
    }
    if (input_.keys) value.parts.push_back(*input_.keys);
    for (int i = 0; i < (input_.is_sequence ? kSequenceLength : 1); ++i) {
      value.parts.push_back(MakeTensor(switch_is_on));
    }
    return value;
  }

 private:
  Tensor MakeTensor(bool switch_is_on) {
    if (input_.type == DataType::kString) return Words();
    const FloatFormat* format = FloatFormat::Of(input_.type);
    std::string bytes(RawSize(input_.type, count_), '\0');
    const size_t width = InfoOf(input_.type).bits / 8;
    for (uint64_t i = 0; i < count_ && width > 0 && width <= sizeof(int64_t); ++i) {
      char* out = &bytes[i * width];
      if (format != nullptr) {
        format->store(std::array{Real(i)}, out);
      } else if (input_.type == DataType::kDouble) {
        std::ranges::copy(std::bit_cast<std::array<char, 8>>(double{Real(i)}), out);
      } else {
        const int64_t number = is_switch() ? ((i % 2 == 0) == switch_is_on ? 1 : 0) : Whole(i);
        std::copy_n(std::bit_cast<std::array<char, 8>>(number).begin(), width, out);
      }
    }
    return {input_.type, dims_, MemoryPayload(std::move(bytes))};
  }

  Tensor Pixels(const ImageForm& form) {
    Ints dims;
    for (const int64_t axis : ChannelsMoved(form.normal_axis, form.pixel_axis)) {
      dims.push_back(dims_.at(axis));
    }
    // Pixels in floats may as well run from 0 to 1.
    const bool are_whole =
        form.pixel_type == DataType::kUint8 || std::ranges::max(form.deviation) > 2;
    Floats values(count_);
    for (float& value : values) {
      value = static_cast<float>(random_() % 256) / (are_whole ? 1.0F : 255.0F);
    }
    return Tensor::OfFloats(values, dims);
  }

  // The last quarter of the last sequence of a batch is padding.
  bool IsPadding(uint64_t index) const {
    if (dims_.size() < 2) return false;
    const uint64_t length = dims_.back();
    return index >= count_ - (count_ / dims_.front()) && index % length >= length - (length / 4);
  }

  float Real(uint64_t index) {
    if (role_ == v1::ROLE_MASK) return IsPadding(index) ? 0 : 1;
    const float unit = static_cast<float>(random_() >> 40) * 0x1p-24F;
    // A handful of numbers are settings, such as a speed or a scale.
    return dims_.size() <= 1 && count_ <= 4 ? 0.5F + unit : (2 * unit) - 1;
  }

  int64_t Whole(uint64_t index) {
    if (role_ == v1::ROLE_MASK) return IsPadding(index) ? 0 : 1;
    if (role_ == v1::ROLE_SAMPLE_RATE) return 16'000;
    if (role_ == v1::ROLE_POSITIONS && !dims_.empty()) {
      return past_ + static_cast<int64_t>(index % dims_.back());
    }
    if (role_ == v1::ROLE_TOKEN_TYPES) return 0;
    if (role_ == v1::ROLE_LENGTHS) {
      return length_ - (index > 0 && index + 1 == count_ ? length_ / 4 : 0);
    }
    if (input_.type == DataType::kUint8 && dims_.size() > 2) {
      return static_cast<int64_t>(random_() % 256);
    }
    // 0 is often padding.
    const int64_t end =
        std::min<int64_t>(input_.table_rows.value_or(role_ == v1::ROLE_TOKENS ? 100 : 2), 100);
    if (end <= 2) return end <= 1 ? 0 : static_cast<int64_t>(random_() % 2);
    return 1 + static_cast<int64_t>(random_() % (end - 1));
  }

  Tensor Words() {
    constexpr std::array kWords = {"a", "the", "good day", "Monday", "1"};
    onnx::TensorProto header = Tensor(input_.type, dims_, nullptr).header();
    for (uint64_t i = 0; i < count_; ++i) header.add_string_data(kWords[random_() % kWords.size()]);
    return {std::move(header), MemoryPayload("")};
  }

  const ModelInput& input_;
  v1::Role role_;
  std::vector<int64_t> dims_;
  uint64_t count_;
  int64_t past_;
  int64_t length_;
  std::mt19937_64 random_;
};

}  // namespace

absl::StatusOr<MadeUpInputs> MakeUpInputs(std::span<const ModelInput> inputs,
                                          const TrialSettings& settings, SizeGuess guess) {
  Sizes sizes(settings, guess);
  std::vector<std::pair<const ModelInput*, std::vector<int64_t>>> shapes;
  std::optional<int64_t> length;  // Of the first input that has a batch of sequences.
  for (const ModelInput& input : inputs) {
    if (input.has_default) continue;
    std::vector<int64_t>& dims = shapes.emplace_back(&input, std::vector<int64_t>()).second;
    if (input.keys) dims = {input.keys->dims().front()};
    for (int axis = 0; !input.keys && input.shape && axis < input.shape->dim_size(); ++axis) {
      dims.push_back(sizes.Of(input, axis));
    }
    if (dims.size() > 1 && !length) length = dims[1];
    if (ElementCount(dims).value_or(kMaxElements + 1) > kMaxElements) {
      return Error(Reason::kLimitExceeded, "the input ", Quote(input.name),
                   " would have more than ", kMaxElements,
                   " values.\nGive smaller sizes with `dims`, or real inputs with `samples`.");
    }
  }
  ABSL_RETURN_IF_ERROR(sizes.CheckGivenNames());

  std::vector<Filler> fillers;
  fillers.reserve(shapes.size());
  for (auto& [input, dims] : shapes) {
    fillers.emplace_back(*input, std::move(dims), settings.seed, sizes.past(),
                         length.value_or(guess.length));
  }
  const int64_t switches =
      std::min(std::ranges::count_if(fillers, &Filler::is_switch), kMaxSwitches);
  const bool is_stacked = std::ranges::any_of(fillers, &Filler::is_stacked);
  const size_t draws = std::max(is_stacked ? kStackedSamples : 1, settings.least_draws);
  MadeUpInputs made = {.sets = std::vector<Feeds>(draws << switches), .dims = sizes.all()};
  for (int64_t bit = 0; Filler& filler : fillers) {
    NamedValue on;
    NamedValue off;
    for (size_t draw = 0; draw < draws; ++draw) {
      if (draw == 0 || filler.is_stacked() || !is_stacked) {
        ABSL_ASSIGN_OR_RETURN(on, filler.Make(true));
        ABSL_ASSIGN_OR_RETURN(off, filler.is_switch() ? filler.Make(false) : on);
      }
      for (size_t setting = 0; setting * draws < made.sets.size(); ++setting) {
        made.sets[(setting * draws) + draw].push_back(((setting >> bit) & 1) == 0 ? on : off);
      }
    }
    if (filler.is_switch()) bit = (bit + 1) % kMaxSwitches;
  }
  return made;
}

}  // namespace onnxmill
