#include "files/location.h"

#include <climits>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace onnxmill {

absl::StatusOr<std::string> NormalizeLocation(std::string_view location) {
  const auto refuse = [&](std::string_view problem) {
    return Error(Reason::kBadLocation, "the external data location ", Quote(location), " ", problem,
                 ".\nSave the model again with its data in a file beside it or in a subfolder.");
  };
  if (location.size() >= PATH_MAX || absl::StrContains(location, '\0') || !IsUtf8(location)) {
    return refuse("is not a usable file name");
  }
  // With these, ONNX Runtime takes the offset for a memory address.
  if (absl::StrContains(location, "_ORT_MEM_ADDR_") ||
      absl::StrContains(location, "_ORT_NATIVE_ENDIAN_MEM_ADDR_")) {
    return refuse("is ONNX Runtime's tag for a memory address, not a file");
  }
  const bool has_drive = location.size() > 2 && absl::ascii_isalpha(location[0]) &&
                         (location.substr(1, 2) == ":\\" || location.substr(1, 2) == ":/");
  if (location.starts_with('/') || has_drive) return refuse("is an absolute path");

  const std::filesystem::path path = std::filesystem::path(location).lexically_normal();
  if (!path.empty() && *path.begin() == "..") return refuse("leaves the model's folder");
  if (!path.has_filename() || path == ".") return refuse("names no file");
  return path.native();
}

std::string DataFileName(std::string_view first_name, size_t index) {
  return index == 0 ? std::string(first_name) : absl::StrCat(first_name, "_", index);
}

}  // namespace onnxmill
