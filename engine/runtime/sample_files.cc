#include "engine/runtime/sample_files.h"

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
#include "engine/runtime/npy.h"

namespace onnxmill {
namespace {

std::string Describe(const ModelInput& input) {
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

// Null unless exactly one fits.
const ModelInput* ByName(std::span<const ModelInput> inputs, const std::string& name) {
  if (const auto exact = std::ranges::find(inputs, name, &ModelInput::name);
      exact != inputs.end()) {
    return &*exact;
  }
  const auto fits = [&](const ModelInput& input) { return Loosely(input.name) == Loosely(name); };
  return std::ranges::count_if(inputs, fits) == 1 ? &*std::ranges::find_if(inputs, fits) : nullptr;
}

const ModelInput* ByPlace(std::span<const ModelInput> inputs, std::string_view stem) {
  size_t place = 0;
  if (!absl::SimpleAtoi(stem.substr(stem.find('_') + 1), &place)) return nullptr;
  const auto found = std::ranges::find_if(
      inputs, [&](const ModelInput& input) { return !input.has_default && place-- == 0; });
  return found == inputs.end() ? nullptr : &*found;
}

bool Fits(const Tensor& tensor, const ModelInput& input) {
  const auto fits = [](int64_t size, const DeclaredDim& dim) {
    return FixedSize(dim).value_or(size) == size;
  };
  return tensor.type() == input.type &&
         (!input.shape || std::ranges::equal(tensor.dims(), input.shape->dim(), fits));
}

}  // namespace

absl::StatusOr<Feeds> ReadSampleSet(std::span<const ModelFile> files,
                                    std::span<const ModelInput> inputs, Spill& spill) {
  Feeds feeds;
  std::map<const ModelInput*, std::string> given;
  for (const ModelFile& file : files) {
    const std::string stem = std::filesystem::path(file.name).stem();
    const bool is_npy = absl::EndsWithIgnoreCase(file.name, ".npy");
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, is_npy ? ReadNpy(file) : ReadTensorFile(file, spill));
    const ModelInput* input = ByName(inputs, is_npy ? stem : tensor.header().name());
    if (input == nullptr && !is_npy) input = ByPlace(inputs, stem);
    if (input == nullptr) {
      return Error(Reason::kBadSample, Quote(file.name), " is for no input of the model.",
                   Expected(inputs));
    }
    if (!Fits(tensor, *input)) {
      return Error(Reason::kBadSample, Quote(file.name), " is ", FormatType(tensor),
                   ", but the input ", Quote(input->name), " takes ", Describe(*input), ".");
    }
    if (const auto [first, is_new] = given.emplace(input, file.name); !is_new) {
      return Error(Reason::kBadSample, Quote(first->second), " and ", Quote(file.name),
                   " are both for the input ", Quote(input->name), ".\nRemove one.");
    }
    feeds.push_back({input->name, std::move(tensor)});
  }
  for (const ModelInput& input : inputs) {
    if (input.has_default || given.contains(&input)) continue;
    return Error(Reason::kBadSample, "the sample ",
                 Quote(std::filesystem::path(files.front().name).parent_path().native()),
                 " has no file for the input ", Quote(input.name), ".", Expected(inputs));
  }
  return feeds;
}

}  // namespace onnxmill
