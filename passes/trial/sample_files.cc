#include "passes/trial/sample_files.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "passes/io/reader.h"
#include "passes/ir/value_types.h"
#include "passes/trial/npy.h"

namespace onnxmill {
namespace {

std::string Describe(const Port& port) {
  return Shorten(
      Printable(absl::StrCat(InfoOf(port.type).name, port.shape ? FormatShape(*port.shape) : "")),
      200);
}

std::string Expected(std::span<const Port> ports) {
  std::vector<std::string> lines;
  for (const Port& port : ports) {
    if (!port.has_default) lines.push_back(absl::StrCat(Quote(port.name), " ", Describe(port)));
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
const Port* ByName(std::span<const Port> ports, const std::string& name) {
  if (const auto exact = std::ranges::find(ports, name, &Port::name); exact != ports.end()) {
    return &*exact;
  }
  const auto fits = [&](const Port& port) { return Loosely(port.name) == Loosely(name); };
  return std::ranges::count_if(ports, fits) == 1 ? &*std::ranges::find_if(ports, fits) : nullptr;
}

const Port* ByPlace(std::span<const Port> ports, std::string_view stem) {
  size_t place = 0;
  if (!absl::SimpleAtoi(stem.substr(stem.find('_') + 1), &place)) return nullptr;
  const auto found = std::ranges::find_if(
      ports, [&](const Port& port) { return !port.has_default && place-- == 0; });
  return found == ports.end() ? nullptr : &*found;
}

bool Fits(const Tensor& tensor, const Port& port) {
  const auto fits = [](int64_t size, const onnx::TensorShapeProto::Dimension& dim) {
    return FixedSize(dim).value_or(size) == size;
  };
  return tensor.type() == port.type &&
         (!port.shape || std::ranges::equal(tensor.dims(), port.shape->dim(), fits));
}

}  // namespace

absl::StatusOr<Feeds> ReadSampleSet(std::span<const ModelFile> files, std::span<const Port> ports,
                                    Spill& spill) {
  Feeds feeds;
  std::map<const Port*, std::string> given;
  for (const ModelFile& file : files) {
    const std::string stem = std::filesystem::path(file.name).stem();
    const bool is_npy = absl::EndsWithIgnoreCase(file.name, ".npy");
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, is_npy ? ReadNpy(file) : ReadTensorFile(file, spill));
    const Port* port = ByName(ports, is_npy ? stem : tensor.header().name());
    if (port == nullptr && !is_npy) port = ByPlace(ports, stem);
    if (port == nullptr) {
      return Error(Reason::kBadSample, Quote(file.name), " is for no input of the model.",
                   Expected(ports));
    }
    if (!Fits(tensor, *port)) {
      return Error(Reason::kBadSample, Quote(file.name), " is ", FormatType(tensor),
                   ", but the input ", Quote(port->name), " takes ", Describe(*port), ".");
    }
    if (const auto [first, is_new] = given.emplace(port, file.name); !is_new) {
      return Error(Reason::kBadSample, Quote(first->second), " and ", Quote(file.name),
                   " are both for the input ", Quote(port->name), ".\nRemove one.");
    }
    feeds.push_back({port->name, std::move(tensor)});
  }
  for (const Port& port : ports) {
    if (port.has_default || given.contains(&port)) continue;
    return Error(Reason::kBadSample, "the sample ",
                 Quote(std::filesystem::path(files.front().name).parent_path().native()),
                 " has no file for the input ", Quote(port.name), ".", Expected(ports));
  }
  return feeds;
}

}  // namespace onnxmill
