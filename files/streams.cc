#include "files/streams.h"

#include <system_error>

#include "absl/strings/numbers.h"

namespace onnxmill {

std::optional<int> DescriptorNamedBy(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path step = fs::absolute(path, error);
  for (int links = 0; links < kMostLinks && !error; ++links) {
    std::error_code ignored;
    if (int number = 0; absl::SimpleAtoi(step.filename().native(), &number) &&
                        fs::equivalent(step.parent_path(), "/proc/self/fd", ignored)) {
      return number;
    }
    step = step.parent_path() / fs::read_symlink(step, error);
  }
  return std::nullopt;
}

bool IsStream(const std::filesystem::path& path) {
  std::error_code ignored;
  return DescriptorNamedBy(path) || std::filesystem::is_other(path, ignored);
}

}  // namespace onnxmill
