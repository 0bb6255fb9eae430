#include "engine/verify/comparison.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/tensor/float_cast.h"

namespace onnxmill {
namespace {

constexpr uint64_t kBlockValues = 16'384;

bool IsReal(const Tensor& tensor) {
  return tensor.type() == DataType::kDouble || FloatFormat::Of(tensor.type()) != nullptr;
}

absl::Status ReadReals(const Tensor& tensor, uint64_t first, std::span<double> values) {
  if (tensor.type() == DataType::kDouble) {
    return tensor.payload()->Read(first * sizeof(double),
                                  {reinterpret_cast<char*>(values.data()), values.size_bytes()});
  }
  std::vector<float> floats(values.size());
  ABSL_RETURN_IF_ERROR(FloatFormat::Of(tensor.type())->Read(*tensor.payload(), first, floats));
  std::ranges::copy(floats, values.begin());
  return absl::OkStatus();
}

// Calls `visit(expected, actual)` for each pair of real values.
template <typename Visit>
absl::Status ForEachReal(std::span<const Tensor> expected, std::span<const Tensor> actual,
                         Visit visit) {
  for (size_t part = 0; part < expected.size(); ++part) {
    const uint64_t count = IsReal(expected[part]) ? *ElementCount(expected[part].dims()) : 0;
    for (uint64_t first = 0; first < count; first += kBlockValues) {
      std::vector<double> ours(std::min(kBlockValues, count - first));
      std::vector<double> theirs(ours.size());
      ABSL_RETURN_IF_ERROR(ReadReals(expected[part], first, ours));
      ABSL_RETURN_IF_ERROR(ReadReals(actual[part], first, theirs));
      for (size_t i = 0; i < ours.size(); ++i) visit(ours[i], theirs[i]);
    }
  }
  return absl::OkStatus();
}

// Scores that are masked out are far below all the rest, and would drown any error in those.
// Returns the level at which they begin, or minus infinity.
absl::StatusOr<double> FindMaskLevel(std::span<const Tensor> values) {
  constexpr double kLevel = -9000;  // The mildest mask in use is -10000.
  double nearest = HUGE_VAL;
  double largest_other = 0;
  ABSL_RETURN_IF_ERROR(ForEachReal(values, values, [&](double value, double /*same*/) {
    if (value <= kLevel) nearest = std::min(nearest, -value);
    if (value > kLevel && std::isfinite(value)) {
      largest_other = std::max(largest_other, std::abs(value));
    }
  }));
  return largest_other > 0 && nearest > 20 * largest_other ? kLevel : -HUGE_VAL;
}

absl::Status CompareReals(std::span<const Tensor> expected, std::span<const Tensor> actual,
                          v1::OutputComparison& result) {
  ABSL_ASSIGN_OR_RETURN(const double mask_level, FindMaskLevel(expected));
  const auto are_masked = [&](double a, double b) {
    return std::isfinite(a) && a <= mask_level && b <= mask_level;
  };
  // Squares of float64 values need the wider range.
  long double expected_squares = 0;
  long double actual_squares = 0;
  long double products = 0;
  uint64_t finite = 0;
  uint64_t changed = 0;
  ABSL_RETURN_IF_ERROR(ForEachReal(expected, actual, [&](double a, double b) {
    if (are_masked(a, b)) return;
    if (!std::isfinite(a) || !std::isfinite(b)) {
      changed += a == b || (std::isnan(a) && std::isnan(b)) ? 0 : 1;
      return;
    }
    const long double wide = a;
    expected_squares += wide * a;
    actual_squares += static_cast<long double>(b) * b;
    products += wide * b;
    ++finite;
  }));
  result.set_new_non_finite(std::max(result.new_non_finite(), changed));
  if (finite == 0) return absl::OkStatus();

  const auto rms =
      static_cast<double>(std::sqrt(expected_squares / static_cast<long double>(finite)));
  double absolute = result.max_abs_error();
  double relative = result.max_rel_error();
  ABSL_RETURN_IF_ERROR(ForEachReal(expected, actual, [&](double a, double b) {
    if (a == b || !std::isfinite(a) || !std::isfinite(b) || are_masked(a, b)) return;
    absolute = std::max(absolute, std::abs(a - b));
    relative = std::max(relative, rms > 0 ? std::abs(a - b) / std::max(std::abs(a), rms) : 1);
  }));
  const long double norms = std::sqrt(expected_squares) * std::sqrt(actual_squares);
  const auto cosine = static_cast<double>(norms > 0 ? products / norms
                                                    : (expected_squares == actual_squares ? 1 : 0));
  result.set_max_abs_error(absolute);
  result.set_max_rel_error(relative);
  result.set_cosine(std::min({cosine, result.has_cosine() ? result.cosine() : 1, 1.0}));
  return absl::OkStatus();
}

absl::Status CompareLabels(std::span<const Tensor> expected, std::span<const Tensor> actual,
                           v1::OutputComparison& result) {
  uint64_t count = 0;
  uint64_t different = 0;
  for (size_t part = 0; part < expected.size(); ++part) {
    if (IsReal(expected[part])) continue;
    const auto& words = expected[part].header().string_data();
    for (int i = 0; i < words.size(); ++i, ++count) {
      different += words[i] == actual[part].header().string_data(i) ? 0 : 1;
    }
    ABSL_ASSIGN_OR_RETURN(const std::string ours, expected[part].payload()->ReadAll());
    ABSL_ASSIGN_OR_RETURN(const std::string theirs, actual[part].payload()->ReadAll());
    const size_t width = std::max(1, InfoOf(expected[part].type()).bits / 8);
    for (size_t at = 0; at < ours.size(); at += width, ++count) {
      different += ours.compare(at, width, theirs, at, width) == 0 ? 0 : 1;
    }
  }
  if (count > 0) {
    result.set_mismatch(
        std::max(result.mismatch(), static_cast<double>(different) / static_cast<double>(count)));
  }
  return absl::OkStatus();
}

// Empty if they can be compared value by value.
std::string StructuralDifference(std::span<const Tensor> expected, std::span<const Tensor> actual) {
  if (expected.size() != actual.size()) {
    return absl::StrCat("holds ", Plural(actual.size(), "tensor"), " in place of ",
                        expected.size());
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool types_agree =
        expected[i].type() == actual[i].type() || (IsReal(expected[i]) && IsReal(actual[i]));
    if (!types_agree || !std::ranges::equal(expected[i].dims(), actual[i].dims())) {
      return absl::StrCat("is ", FormatType(actual[i]), " in place of ", FormatType(expected[i]));
    }
  }
  return "";
}

// Empty if there is none.
std::string Excess(const v1::Tolerance& tolerance, const v1::OutputComparison& result) {
  if (result.new_non_finite() > 0) {
    return absl::StrCat("has ", Plural(result.new_non_finite(), "value"),
                        " that only one model gives as NaN or infinity");
  }
  if (result.mismatch() > tolerance.max_mismatch()) {
    return absl::StrFormat("differs in %.3g%% of its values, and `max_mismatch` is %g",
                           100 * result.mismatch(), tolerance.max_mismatch());
  }
  if (result.max_abs_error() <= tolerance.abs_error()) return "";
  if (result.max_rel_error() > tolerance.max_error()) {
    return absl::StrFormat(
        "has a relative error of %.3g (%.3g absolute, cosine %.7f), and `max_error` is %g",
        result.max_rel_error(), result.max_abs_error(), result.cosine(), tolerance.max_error());
  }
  if (result.cosine() < tolerance.min_cosine()) {
    return absl::StrFormat("has a cosine similarity of %.7f, and `min_cosine` is %.7g",
                           result.cosine(), tolerance.min_cosine());
  }
  return "";
}

}  // namespace

absl::Status Compare(std::span<const Tensor> expected, std::span<const Tensor> actual,
                     v1::OutputComparison& result) {
  if (std::string difference = StructuralDifference(expected, actual); !difference.empty()) {
    result.set_verdict(v1::VERDICT_DIFFERS);
    result.set_reason(std::move(difference));
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(CompareReals(expected, actual, result));
  return CompareLabels(expected, actual, result);
}

void Judge(const v1::Tolerance& tolerance, v1::OutputComparison& result) {
  if (result.verdict() != v1::VERDICT_UNSPECIFIED) return;
  result.set_reason(Excess(tolerance, result));
  result.set_verdict(result.reason().empty() ? v1::VERDICT_PASSED : v1::VERDICT_DIFFERS);
}

}  // namespace onnxmill
