#include "base/size.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace onnxmill {
namespace {

constexpr std::string_view kPrefixes = "KMGT";

std::optional<double> UnitBytes(std::string_view unit) {
  if (unit.empty() || unit == "B") return 1;
  const size_t prefix = kPrefixes.find(unit[0]);
  if (prefix == std::string_view::npos) return std::nullopt;
  const std::string_view rest = unit.substr(1);
  if (rest == "B") return std::pow(1000, prefix + 1);
  if (rest.empty() || rest == "I" || rest == "IB") return std::pow(1024, prefix + 1);
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> ParseSize(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> unit =
      UnitBytes(absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text.substr(digits))));
  double number = 0;
  if (!unit || !absl::SimpleAtod(text.substr(0, digits), &number)) return std::nullopt;
  // A fraction of a byte is more likely a forgotten unit. Doubles are exact up to 2^53.
  if ((*unit == 1 && number != std::floor(number)) || number * *unit > 0x1p53) return std::nullopt;
  return static_cast<uint64_t>(std::llround(number * *unit));
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < kKiB) return absl::StrCat(bytes, " B");
  double amount = static_cast<double>(bytes) / kKiB;
  size_t prefix = 0;
  for (; amount >= kKiB && prefix + 1 < kPrefixes.size(); ++prefix) amount /= kKiB;
  return absl::StrFormat("%.1f %ciB", amount, kPrefixes[prefix]);
}

}  // namespace onnxmill
