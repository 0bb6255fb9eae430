#include "passes/pass.h"

namespace onnxmill {

absl::StatusOr<std::vector<std::pair<std::string, std::string>>> PassOptions::Pairs(
    std::string_view first, std::string_view second) const {
  const std::vector<std::string> firsts = Strings(first);
  const std::vector<std::string> seconds = Strings(second);
  if (firsts.size() != seconds.size()) {
    return Error(Reason::kBadOption, "each ", first, " needs one ", second, ", but there are ",
                 firsts.size(), " and ", seconds.size(), ".");
  }
  std::vector<std::pair<std::string, std::string>> pairs;
  pairs.reserve(firsts.size());
  for (size_t i = 0; i < firsts.size(); ++i) pairs.emplace_back(firsts[i], seconds[i]);
  return pairs;
}

}  // namespace onnxmill
