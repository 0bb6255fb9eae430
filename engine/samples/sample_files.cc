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

const ModelInput* ByPlace(std::span<const ModelInput> inputs, std::string_view stem) {
  size_t place = 0;
  if (!absl::SimpleAtoi(stem.substr(stem.find('_') + 1), &place)) return nullptr;
  const auto found = std::ranges::find_if(
      inputs, [&](const ModelInput& input) { return !input.has_default && place-- == 0; });
  return found == inputs.end() ? nullptr : &*found;
}

bool IsNpy(const ModelFile& file) { return absl::EndsWithIgnoreCase(file.name, ".npy"); }
bool IsNpz(const ModelFile& file) { return absl::EndsWithIgnoreCase(file.name, ".npz"); }
std::string StemOf(const ModelFile& file) { return std::filesystem::path(file.name).stem(); }

// A file that was given by itself is a set of its own name.
ModelFile AsTheUserNamedIt(ModelFile file) {
  const std::filesystem::path path = file.name;
  if (path.parent_path().filename() == path.filename()) file.name = path.parent_path();
  return file;
}

absl::StatusOr<Tensor> Fitted(const Tensor& tensor, std::string_view source,
                              const ModelInput& input) {
  std::optional<Tensor> converted = WithNumberType(tensor, input.type);
  if (!converted || !AreOfOneKind(tensor.type(), input.type) || input.is_sequence || input.keys ||
      !input.Takes(tensor.dims())) {
    return Error(Reason::kBadSample, Quote(source), " is ", FormatType(tensor), ", but the input ",
                 Quote(input.name), " takes ", Describe(input), ".");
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
bool MayBeMeantFor(const ModelInput& input, const std::string& source, const Tensor& tensor) {
  if (!input.has_default && !FollowsFromOtherInputs(input.role)) return false;
  const v1::Role role = RoleOf(ModelInput{std::filesystem::path(source).filename(), tensor.type()});
  const bool is_of_its_kind =
      input.role == v1::ROLE_MASK || AreOfOneKind(tensor.type(), input.type);
  return is_of_its_kind && input.Takes(tensor.dims()) &&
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

}  // namespace

struct SampleReader::Array {
  std::string source;
  Tensor tensor;
  const ModelInput* input;
};

SampleReader::SampleReader(std::vector<ModelInput> inputs, const TrialSettings& settings,
                           Spill& spill)
    : inputs_(std::move(inputs)), settings_(&settings), spill_(&spill) {}

std::string SampleReader::FirstName(const ModelInput& input) const {
  const auto renamed = settings_->renamed.find(input.name);
  return renamed != settings_->renamed.end() ? renamed->second : input.name;
}

absl::StatusOr<Tensor> SampleReader::FeedFor(const Array& array) const {
  const auto& [source, tensor, input] = array;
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
      return !input.has_default && (counts_any_role || !FollowsFromOtherInputs(input.role));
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

absl::StatusOr<std::vector<SampleReader::Array>> SampleReader::ReadArrays(
    const ModelFile& file) const {
  std::vector<Array> arrays;
  if (IsNpz(file)) {
    ABSL_ASSIGN_OR_RETURN(const Feeds named,
                          ReadNpz(file, std::min(kMaxNpzBytes, settings_->budget.ceiling)));
    for (const auto& [name, parts] : named) {
      arrays.push_back({absl::StrCat(file.name, "/", name), parts.front(), ByName(name)});
    }
  } else if (IsNpy(file)) {
    const PayloadPtr bytes =
        FilePayload(std::make_shared<Source>(file.path, file.name), 0, file.stamp.size);
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(bytes, file.name));
    arrays.push_back({file.name, std::move(tensor), ByName(StemOf(file))});
  } else {
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor, ReadTensorFile(file, *spill_));
    const ModelInput* input = ByName(tensor.header().name());
    arrays.push_back(
        {file.name, tensor, input != nullptr ? input : ByPlace(inputs_, StemOf(file))});
  }
  return arrays;
}

absl::StatusOr<SampleSet> SampleReader::Read(std::span<const ModelFile> files) const {
  std::vector<Array> arrays;
  for (const ModelFile& file : files) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Array> more, ReadArrays(AsTheUserNamedIt(file)));
    std::ranges::move(more, std::back_inserter(arrays));
  }
  if (arrays.size() == 1 && arrays.front().input == nullptr) arrays.front().input = OnlyNeeded();

  SampleSet set;
  std::map<const ModelInput*, std::string> given;
  for (const Array& array : arrays) {
    const auto& [source, tensor, input] = array;
    if (input == nullptr) {
      set.unused.push_back(source);
      continue;
    }
    if (const auto [first, is_new] = given.emplace(input, source); !is_new) {
      return Error(Reason::kBadSample, Quote(first->second), " and ", Quote(source),
                   " are both for the input ", Quote(input->name), ".\nRemove one.");
    }
    ABSL_ASSIGN_OR_RETURN(Tensor fitted, FeedFor(array));
    set.feeds.push_back({input->name, {std::move(fitted)}});
  }
  const Feeds own = set.feeds;
  for (const ModelInput& input : inputs_) {
    if (given.contains(&input)) continue;
    for (const Array& array : arrays) {
      if (array.input != nullptr || !MayBeMeantFor(input, array.source, array.tensor)) continue;
      return Error(
          Reason::kBadSample, "no input takes ", Quote(array.source),
          ", and the sample has nothing for ", Quote(input.name),
          ".\nIf the one is meant for the other, give it that name. If not, leave it out.");
    }
    if (input.has_default) continue;
    std::optional<Tensor> filled = FillIn(input, inputs_, own);
    if (!filled) {
      return Error(Reason::kBadSample, "the sample ", Quote(SampleName(files)),
                   " has no file for the input ", Quote(input.name),
                   set.unused.empty() ? "" : ", and no input takes " + QuoteList(set.unused, 3),
                   ".", Expected(inputs_));
    }
    set.feeds.push_back({input.name, {*std::move(filled)}});
    set.filled.push_back(input.name);
  }
  return set;
}

std::string SampleName(std::span<const ModelFile> files) {
  if (files.size() == 1) return AsTheUserNamedIt(files.front()).name;
  return std::filesystem::path(files.front().name).parent_path();
}

}  // namespace onnxmill
