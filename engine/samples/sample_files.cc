#include "engine/samples/sample_files.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/io/reader.h"
#include "engine/ir/types.h"
#include "engine/runtime/sample_types.h"
#include "engine/samples/filled_inputs.h"
#include "engine/samples/npy.h"
#include "engine/samples/npz.h"
#include "engine/samples/roles.h"

namespace onnxmill {
namespace {

// What the Python package calls the y of (x, y).
constexpr std::string_view kSecondOfAPair = "second of a pair";

std::string Describe(const ModelInput& input) {
  if (input.is_sequence || input.keys) return "a sequence or a map, which can only be made up";
  return Shorten(Printable(absl::StrCat(InfoOf(input.type).name,
                                        input.shape ? FormatShape(*input.shape) : "")),
                 200);
}

std::string Expected(std::span<const ModelInput> inputs) {
  std::vector<std::string> lines;
  for (const ModelInput& input : inputs) {
    if (!input.has_default) lines.push_back(absl::StrCat(Quote(input.name), " ", Describe(input)));
  }
  return absl::StrCat("\nThe model takes ", lines.empty() ? "no input" : absl::StrJoin(lines, ", "),
                      ".");
}

std::string Loosely(std::string name) {
  for (char& c : name) {
    c = absl::ascii_isalnum(c) || !absl::ascii_isascii(c) ? absl::ascii_tolower(c) : '_';
  }
  return name;
}

const ModelInput* ByPlace(std::span<const ModelInput> inputs, size_t place) {
  const auto found = std::ranges::find_if(
      inputs, [&](const ModelInput& input) { return !input.has_default && place-- == 0; });
  return found == inputs.end() ? nullptr : &*found;
}

// The N of "input_N" and "arr_N".
size_t PlaceIn(std::string_view stem) {
  size_t place = 0;
  return absl::SimpleAtoi(stem.substr(stem.find('_') + 1), &place) ? place : SIZE_MAX;
}

bool IsNpy(const ModelFile& file) { return absl::EndsWithIgnoreCase(file.name, ".npy"); }
bool IsNpz(const ModelFile& file) { return absl::EndsWithIgnoreCase(file.name, ".npz"); }
std::string OwnName(const SavedArray& array) {
  return std::filesystem::path(array.name).filename();
}
std::string StemOf(const ModelFile& file) { return std::filesystem::path(file.name).stem(); }

// A file that was given by itself is a set of its own name.
ModelFile AsTheUserNamedIt(ModelFile file) {
  const std::filesystem::path path = file.name;
  if (path.parent_path().filename() == path.filename()) file.name = path.parent_path();
  return file;
}

// A plain number is an integer or a float by how it was typed.
bool IsOfItsKind(DataType type, std::span<const int64_t> dims, const ModelInput& input) {
  return AreOfOneKind(type, input.type) ||
         (IsInteger(type) && IsFloat(input.type) && ElementCount(dims) == 1);
}

absl::Status Misfit(std::string_view source, DataType type, std::span<const int64_t> dims,
                    const ModelInput& input) {
  return Error(Reason::kBadSample, Quote(source), " is ", FormatType(Tensor(type, dims, nullptr)),
               ", but the input ", Quote(input.name), " takes ", Describe(input), ".");
}

absl::StatusOr<Tensor> Fitted(const Tensor& tensor, std::string_view source,
                              const ModelInput& input) {
  std::optional<Tensor> converted = WithNumberType(tensor, input.type);
  if (!converted || !IsOfItsKind(tensor.type(), tensor.dims(), input) || input.is_sequence ||
      input.keys || !input.Takes(tensor.dims())) {
    return Misfit(source, tensor.type(), tensor.dims(), input);
  }
  if (tensor.type() == input.type) return tensor;
  const absl::Status read =
      ForEachBlock(*converted->payload(), [](std::string_view) { return absl::OkStatus(); });
  if (absl::IsOutOfRange(read)) {
    return Error(Reason::kBadSample, Quote(source), " holds ", read.message(), ", but the input ",
                 Quote(input.name), " takes ", InfoOf(input.type).name, ", which cannot.");
  }
  ABSL_RETURN_IF_ERROR(read);
  return *std::move(converted);
}

// It fits the input, and its name does not say that it is something else.
bool MayBeMeantFor(const ModelInput& input, const SavedArray& array) {
  if (!input.has_default && !FollowsFromOtherInputs(input.role)) return false;
  const v1::Role role = RoleOf(ModelInput{OwnName(array), array.type});
  const bool is_of_its_kind = input.role == v1::ROLE_MASK || AreOfOneKind(array.type, input.type);
  return is_of_its_kind && input.Takes(array.dims) &&
         (role == input.role || !FollowsFromOtherInputs(role));
}

// A sample that fits both forms is taken for a normalized one.
absl::StatusOr<Tensor> AsPixels(const Tensor& tensor, std::string_view source,
                                const ModelInput& pixels, const ImageForm& form) {
  const absl::StatusOr<Tensor> normalized = Fitted(tensor, source, pixels.AsNormalized(form));
  if (!normalized.ok()) return Fitted(tensor, source, pixels);
  absl::StatusOr<Tensor> result = form.Pixels(*normalized);
  return result.ok() ? result : WithContext(result.status(), Quote(source));
}

std::string SampleName(std::span<const ModelFile> files) {
  if (files.size() == 1) return AsTheUserNamedIt(files.front()).name;
  return std::filesystem::path(files.front().name).parent_path();
}

SavedArray RowOf(const SavedArray& array, int64_t row) {
  const Rows rows = {Ints(array.dims.begin() + 1, array.dims.end()), array.dims.front()};
  const auto read = [rows, row, whole = array.read]() -> absl::StatusOr<Tensor> {
    ABSL_ASSIGN_OR_RETURN(const Tensor all, whole());
    return rows.Of(all, row);
  };
  return {absl::StrCat(array.name, "[", row, "]"), array.type, rows.dims, read};
}

}  // namespace

struct SampleReader::Found {
  SavedArray array;
  const ModelInput* input;
};

SampleReader::SampleReader(std::vector<ModelInput> inputs, const TrialSettings& settings,
                           Spill& spill)
    : inputs_(std::move(inputs)), settings_(&settings), spill_(&spill) {}

std::string SampleReader::FirstName(const ModelInput& input) const {
  const auto renamed = settings_->renamed.find(input.name);
  return renamed != settings_->renamed.end() ? renamed->second : input.name;
}

std::vector<ModelInput> SampleReader::FormsOf(const ModelInput& input) const {
  const auto form = settings_->images.find(FirstName(input));
  if (form != settings_->images.end()) return {input, input.AsNormalized(form->second)};
  if (input.image) return {input, input.AsPixels(*input.image)};
  return {input};
}

bool SampleReader::Suits(const SavedArray& array, const ModelInput& input) const {
  const ArrayForInput alone = {&array, FormsOf(input)};
  const absl::StatusOr<std::vector<Rows>> rows = FindRows({&alone, 1}, Batches::kStay);
  return rows.ok() && std::ranges::any_of(alone.forms, [&](const ModelInput& form) {
           const Ints& dims = rows->front().dims;
           return form.Takes(dims) && IsOfItsKind(array.type, dims, form);
         });
}

absl::StatusOr<Tensor> SampleReader::FeedFor(const Tensor& tensor,
                                             const SampleSet::Array& array) const {
  const std::string& source = array.source;
  const ModelInput* input = array.input;
  if (const auto form = settings_->images.find(FirstName(*input));
      form != settings_->images.end()) {
    return AsPixels(tensor, source, *input, form->second);
  }
  if (!input->image) return Fitted(tensor, source, *input);
  // By way of pixels, so that both models see the same image.
  ABSL_ASSIGN_OR_RETURN(const Tensor pixels,
                        AsPixels(tensor, source, input->AsPixels(*input->image), *input->image));
  return input->image->Normalized(pixels);
}

const ModelInput* SampleReader::ByName(const std::string& name) const {
  const auto first_name = [&](const ModelInput& input) { return FirstName(input); };
  auto found = std::ranges::find(inputs_, name, first_name);
  if (found == inputs_.end()) found = std::ranges::find(inputs_, name, &ModelInput::name);
  if (found != inputs_.end()) return &*found;
  const auto fits = [&](const ModelInput& it) { return Loosely(first_name(it)) == Loosely(name); };
  return std::ranges::count_if(inputs_, fits) == 1 ? &*std::ranges::find_if(inputs_, fits)
                                                   : nullptr;
}

const ModelInput* SampleReader::OnlyNeeded() const {
  for (const bool counts_any_role : {true, false}) {
    const auto is_needed = [&](const ModelInput& input) {
      return !input.has_default &&
             (counts_any_role || (!FollowsFromOtherInputs(input.role) && !input.is_fed_back));
    };
    if (std::ranges::count_if(inputs_, is_needed) == 1) {
      return &*std::ranges::find_if(inputs_, is_needed);
    }
  }
  return nullptr;
}

bool SampleReader::AreSeparate(std::span<const ModelFile> files) const {
  return OnlyNeeded() != nullptr && std::ranges::all_of(files, [&](const ModelFile& file) {
           return IsNpy(file) && ByName(StemOf(file)) == nullptr;
         });
}

absl::StatusOr<std::vector<SampleReader::Found>> SampleReader::ArraysIn(
    const ModelFile& file) const {
  if (IsNpy(file)) {
    const PayloadPtr bytes =
        FilePayload(std::make_shared<Source>(file.path, file.name), 0, file.stamp.size);
    ABSL_ASSIGN_OR_RETURN(SavedArray array, OpenNpy(file.name, bytes));
    return std::vector<Found>{{std::move(array), ByName(StemOf(file))}};
  }
  if (!IsNpz(file)) {
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor, ReadTensorFile(file, *spill_));
    const ModelInput* input = ByName(tensor.header().name());
    return std::vector<Found>{{SavedArray::Of(file.name, tensor),
                               input != nullptr ? input : ByPlace(inputs_, PlaceIn(StemOf(file)))}};
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<SavedArray> arrays,
                        OpenNpz(file, std::min(kMaxNpzBytes, settings_->budget.ceiling), *spill_));
  const int64_t places = std::ranges::count(inputs_, false, &ModelInput::has_default);
  std::vector<Found> found;
  for (const SavedArray& array : arrays) {
    const std::string name = array.name.substr(file.name.size() + 1);
    const ModelInput* input = ByName(name);
    const bool lists_all = input == nullptr && name == "inputs" && places > 1 &&
                           !array.dims.empty() && array.dims.front() == places &&
                           Suits(RowOf(array, 0), *ByPlace(inputs_, 0));
    if (!lists_all) found.push_back({array, input});
    for (int64_t i = 0; lists_all && i < places; ++i) {
      found.push_back({RowOf(array, i), ByPlace(inputs_, i)});
    }
  }
  return found;
}

absl::Status SampleReader::PlaceUnnamed(std::vector<Found>& found) const {
  const ModelInput* only = OnlyNeeded();
  for (Found& it : found) {
    const std::string name = OwnName(it.array);
    if (it.input != nullptr || !name.starts_with("arr_")) continue;
    const bool is_alone = found.size() == 1 || OwnName(found.back().array) == kSecondOfAPair;
    const ModelInput* input = is_alone && only != nullptr ? only : ByPlace(inputs_, PlaceIn(name));
    // Labels may follow the tokens, where the model has a mask.
    if (input != nullptr && (!FollowsFromOtherInputs(input->role) || Suits(it.array, *input))) {
      it.input = input;
    } else if (only != nullptr && PlaceIn(name) > 0 && it.array.dims == found.front().array.dims &&
               Suits(it.array, *only)) {
      return Error(Reason::kBadSample, Quote(it.array.name),
                   " may be a further sample, or the result that is expected of the first.\nSave "
                   "samples with numpy.stack, and leave results out.");
    }
  }
  if (only == nullptr || std::ranges::count(found, only, &Found::input) > 0) {
    return absl::OkStatus();
  }
  // Images beside their labels.
  const auto may_be_it = [&](const Found& it) {
    return it.input == nullptr && (found.size() == 1 || Suits(it.array, *only)) &&
           OwnName(it.array) != kSecondOfAPair;
  };
  if (std::ranges::count_if(found, may_be_it) == 1) {
    std::ranges::find_if(found, may_be_it)->input = only;
  }
  return absl::OkStatus();
}

absl::Status SampleReader::CheckNoneIsLost(std::span<const Found> found) const {
  std::map<const ModelInput*, std::string> given;
  for (const auto& [array, input] : found) {
    if (input == nullptr) continue;
    if (const auto [first, is_new] = given.emplace(input, array.name); !is_new) {
      return Error(Reason::kBadSample, Quote(first->second), " and ", Quote(array.name),
                   " are both for the input ", Quote(input->name), ".\nRemove one.");
    }
  }
  for (const Found& it : found) {
    for (const ModelInput& input : it.input == nullptr ? inputs_ : std::span<const ModelInput>()) {
      if (given.contains(&input)) continue;
      if (OwnName(it.array) == kSecondOfAPair && !input.has_default &&
          (FollowsFromOtherInputs(input.role) ? input.Takes(it.array.dims)
                                              : Suits(it.array, input))) {
        return Error(Reason::kBadSample,
                     "the second of a pair may be a label, or be for the input ", Quote(input.name),
                     ".\nGive each sample as a dict from names to arrays.");
      }
      if (!MayBeMeantFor(input, it.array)) continue;
      return Error(
          Reason::kBadSample, "no input takes ", Quote(it.array.name),
          ", and the sample has nothing for ", Quote(input.name),
          ".\nIf the one is meant for the other, give it that name. If not, leave it out.");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<SampleSet> SampleReader::Open(std::span<const ModelFile> files,
                                             Batches batches) const {
  std::vector<Found> found;
  for (const ModelFile& file : files) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Found> more, ArraysIn(AsTheUserNamedIt(file)));
    std::ranges::move(more, std::back_inserter(found));
  }
  ABSL_RETURN_IF_ERROR(PlaceUnnamed(found));
  ABSL_RETURN_IF_ERROR(CheckNoneIsLost(found));

  SampleSet set = {SampleName(files)};
  for (const auto& [array, input] : found) {
    if (input == nullptr && OwnName(array) != kSecondOfAPair) set.unused.push_back(array.name);
  }
  std::erase_if(found, [](const Found& it) { return it.input == nullptr; });
  std::vector<ArrayForInput> used;
  used.reserve(found.size());
  for (const auto& [array, input] : found) {
    // Before anything is expanded.
    if (!Suits(array, *input)) return Misfit(array.name, array.type, array.dims, *input);
    used.push_back({&array, FormsOf(*input)});
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Rows> rows, FindRows(used, batches));
  for (const Rows& it : rows) set.samples = std::max(set.samples, it.samples());
  for (size_t i = 0; const auto& [array, input] : found) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, array.read());
    // A stack is kept for as long as its samples are.
    if (set.samples > 1 && tensor.byte_size() <= kMostNpzBytesInMemory &&
        tensor.type() != DataType::kString) {
      ABSL_ASSIGN_OR_RETURN(PayloadPtr copy, spill_->Lend(*tensor.payload()));
      tensor = tensor.With(tensor.type(), std::move(copy));
    }
    set.arrays.push_back({array.name, input, std::move(tensor), rows[i++]});
  }
  return set;
}

SampleSet SampleReader::Open(std::string name, const Feeds& feeds) const {
  SampleSet set = {std::move(name)};
  for (const auto& [own_name, parts] : feeds) {
    const Tensor& tensor = parts.front();
    if (const ModelInput* input = ByName(own_name)) {
      set.arrays.push_back({absl::StrCat(set.name, "/", own_name), input, tensor,
                            Rows{Ints(tensor.dims().begin(), tensor.dims().end())}});
    }
  }
  return set;
}

absl::StatusOr<Feeds> SampleReader::Read(const SampleSet& set, int64_t sample) const {
  Feeds feeds;
  for (const SampleSet::Array& array : set.arrays) {
    ABSL_ASSIGN_OR_RETURN(Tensor fitted, FeedFor(array.rows.Of(array.tensor, sample), array));
    feeds.push_back({array.input->name, {std::move(fitted)}});
  }
  const ModelInput* lacking = FillInTheRest(inputs_, feeds);
  if (lacking == nullptr) return feeds;
  return Error(Reason::kBadSample, "the sample ", Quote(set.name), " has no file for the input ",
               Quote(lacking->name),
               set.unused.empty() ? "" : ", and no input takes " + QuoteList(set.unused, 3), ".",
               Expected(inputs_));
}

}  // namespace onnxmill
