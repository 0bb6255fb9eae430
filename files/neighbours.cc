#include "files/neighbours.h"

#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "base/text.h"
#include "files/scanner.h"

namespace onnxmill {
namespace {

// Whether the file at `path` is one of `places`, by that name or through links.
bool IsAmong(const std::filesystem::path& path, const std::set<std::filesystem::path>& places) {
  std::error_code ignored;
  return places.contains(path.lexically_normal()) || places.contains(canonical(path, ignored));
}

// Empty for what cannot be read, or is no model.
std::vector<std::string> LocationsIn(const std::filesystem::path& path) {
  const absl::StatusOr<File> file = File::Open(path, path);
  if (!file.ok()) return {};
  return ListExternalLocations(*file).value_or(std::vector<std::string>());
}

}  // namespace

absl::Status WouldHarmNeighbour(std::string_view data_file, std::string_view model) {
  return Error(Reason::kBadPath, "the output would overwrite ", Quote(data_file), ", which ",
               Quote(model), " needs.\nWrite to another name or folder, or give `data_name`.");
}

absl::Status CheckSparesNeighbours(const std::filesystem::path& folder,
                                   std::span<const OutputName> outputs) {
  std::error_code error;
  const std::filesystem::path real = canonical(folder, error);
  std::set<std::filesystem::path> ours;
  std::set<std::filesystem::path> replaced_data;
  for (const auto& [name, is_model] : outputs) {
    ours.insert(real / name);
    if (!is_model && exists(real / name, error)) replaced_data.insert(real / name);
  }
  if (replaced_data.empty()) return absl::OkStatus();
  for (std::filesystem::directory_iterator it(real, error), end; it != end; it.increment(error)) {
    if (!it->is_regular_file(error) || IsAmong(it->path(), ours)) continue;
    for (const std::string& location : LocationsIn(it->path())) {
      if (!IsAmong(real / location, replaced_data)) continue;
      return WouldHarmNeighbour(location, (folder / it->path().filename()).native());
    }
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
