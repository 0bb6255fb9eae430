#include "engine/verify/detections.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "engine/runtime/sample_types.h"
#include "engine/verify/reals.h"

namespace onnxmill {
namespace {

constexpr uint64_t kMostValuesOfADetector = 2'000'000;
constexpr double kLeastOverlap = 0.75;

// A tensor of numbers as a matrix in memory.
struct RowTable {
  size_t size() const { return width > 0 ? values.size() / width : 0; }
  std::span<const double> operator[](size_t row) const {
    return std::span(values).subspan(row * width, width);
  }
  bool AllOfColumn(size_t column, bool (*holds)(double)) const {
    for (size_t at = column; at < values.size(); at += width) {
      if (!holds(values[at])) return false;
    }
    return true;
  }

  std::vector<double> values;
  size_t width;
};

// It has no rows if the tensor is too large, or holds no numbers.
absl::StatusOr<RowTable> TableOf(const Tensor& tensor, size_t width) {
  const std::optional<Tensor> reals =
      IsReal(tensor) ? tensor : WithNumberType(tensor, DataType::kDouble);
  const uint64_t count = *ElementCount(tensor.dims());
  RowTable table = {std::vector<double>(reals && count <= kMostValuesOfADetector ? count : 0),
                    width};
  if (!table.values.empty()) ABSL_RETURN_IF_ERROR(ReadReals(*reals, 0, table.values));
  return table;
}

bool IsAShare(double value) { return value >= 0 && value <= 1; }
bool IsWhole(double value) { return value == std::trunc(value); }

// Most rows of a detector find nothing. With a class for that, it is the one that most rows choose.
// Without, their logits are all below 0, or their confidences all low.
std::vector<bool> DetectionsIn(const RowTable& scores) {
  std::vector<double> peaks;
  std::vector<size_t> tops;
  std::map<size_t, size_t> votes;
  for (size_t row = 0; row < scores.size(); ++row) {
    const auto top = std::ranges::max_element(scores[row]);
    peaks.push_back(*top);
    ++votes[tops.emplace_back(top - scores[row].begin())];
  }
  const bool are_shares = std::ranges::all_of(scores.values, IsAShare);
  const auto is_high = [&](double peak) { return peak > (are_shares ? 0.5 : 0); };
  const bool has_background =
      scores.width > 1 && 2 * std::ranges::count_if(peaks, is_high) > std::ssize(peaks);
  const size_t background =
      std::ranges::max_element(votes, {}, [](auto it) { return it.second; })->first;
  std::vector<bool> detections;
  for (size_t row = 0; row < scores.size(); ++row) {
    double total = 0;  // Of a Softmax, in units of the top class.
    for (const double logit : scores[row]) total += std::exp(logit - peaks[row]);
    const bool is_sure = has_background && !are_shares ? total < 2 : is_high(peaks[row]);
    detections.push_back(is_sure && !(has_background && tops[row] == background));
  }
  return detections;
}

double OverlapOf(std::span<const double> a, std::span<const double> b, bool are_corners) {
  std::array<double, 3> areas = {1, 1, 1};  // Of each, and of what they share.
  for (const size_t axis : {0, 1}) {
    const auto ends = [&](std::span<const double> box) {
      return are_corners
                 ? std::pair(box[axis], box[axis + 2])
                 : std::pair(box[axis] - (box[axis + 2] / 2), box[axis] + (box[axis + 2] / 2));
    };
    const auto [a_low, a_high] = ends(a);
    const auto [b_low, b_high] = ends(b);
    areas[0] *= a_high - a_low;
    areas[1] *= b_high - b_low;
    areas[2] *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0);
  }
  return std::ranges::equal(a, b) ? 1 : areas[2] / (areas[0] + areas[1] - areas[2]);
}

// The first axis that is not one of size 1, or of a batch before rows of a few numbers.
std::optional<size_t> ListAxisOf(std::span<const int64_t> a, std::span<const int64_t> b) {
  if (a.empty() || a.size() != b.size()) return std::nullopt;
  size_t axis = std::ranges::mismatch(a, b).in1 - a.begin();
  if (axis == a.size()) {
    axis = std::min<size_t>(std::ranges::find_if(a, [](int64_t it) { return it != 1; }) - a.begin(),
                            a.size() - 1);
    if (axis == 0 && a.size() == 3) axis = 1;
  }
  return std::ranges::equal(a.subspan(axis + 1), b.subspan(axis + 1)) ? std::optional(axis)
                                                                      : std::nullopt;
}

class RowMatcher {
 public:
  RowMatcher(const RowTable& expected, const RowTable& actual, bool are_integers)
      : expected_(expected), actual_(actual), slack_(expected.width) {
    const auto all = [&](size_t column, bool (*holds)(double)) {
      return expected.AllOfColumn(column, holds) && actual.AllOfColumn(column, holds);
    };
    // A row of a few numbers is a box, and then its confidence and its label.
    const bool is_a_record = expected.width <= 16;
    double power = 0;
    for (const double value : expected.values) power += value * value;
    std::ranges::fill(
        slack_,
        are_integers ? 0 : std::sqrt(power / static_cast<double>(expected.values.size())) / 10);
    for (size_t column = expected.width > 1 ? 4 : 0; is_a_record && column < expected.width;
         ++column) {
      if (all(column, IsWhole)) {
        slack_[column] = 0;
      } else if (all(column, IsAShare) && !confidence_) {
        slack_[column] = 0.25;
        confidence_ = column;
      }
    }
  }

  double WeightOf(const RowTable& table, size_t row, size_t length) const {
    return confidence_ ? table[row][*confidence_] : 1 / static_cast<double>((row % length) + 1);
  }

  // The nearest row of the converted model's, from `first` up to `end`, that is not `taken`.
  std::optional<size_t> MatchOf(size_t row, size_t first, size_t end,
                                const std::vector<bool>& taken) const {
    std::optional<size_t> nearest;
    double least = HUGE_VAL;
    for (size_t other = first; other < end; ++other) {
      const double distance = taken[other] ? HUGE_VAL : DistanceOf(expected_[row], actual_[other]);
      if (distance >= least) continue;
      least = distance;
      nearest = other;
    }
    return nearest;
  }

 private:
  // Infinite unless each number of a short row is within its slack. A long row, such as a mask, may
  // have an RMS error of 5 times the slack.
  double DistanceOf(std::span<const double> a, std::span<const double> b) const {
    double sum = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      const double steps = a[i] == b[i] ? 0 : std::abs(a[i] - b[i]) / slack_[i];
      if (a.size() <= 16 && !(steps <= 1)) return HUGE_VAL;
      sum += steps * steps;
    }
    return sum <= 25 * static_cast<double>(a.size()) ? sum : HUGE_VAL;
  }

  const RowTable& expected_;
  const RowTable& actual_;
  std::vector<double> slack_;
  std::optional<size_t> confidence_;  // The column that has it.
};

Tensor TensorOfRows(const RowTable& table, std::span<const size_t> rows, DataType type) {
  std::string bytes;
  for (const size_t row : rows) {
    bytes.append(reinterpret_cast<const char*>(table[row].data()), table[row].size_bytes());
  }
  const Tensor reals(DataType::kDouble, Ints{std::ssize(rows), static_cast<int64_t>(table.width)},
                     MemoryPayload(std::move(bytes)));
  return IsInteger(type) ? *WithNumberType(reals, DataType::kInt64) : reals;
}

}  // namespace

absl::Status CompareBoxes(const Tensor& expected, const Tensor& actual, const Tensor& scores,
                          LostShare& boxes) {
  const size_t rank = expected.rank();
  if (rank < 2 || expected.dims().back() != 4 ||
      (scores.rank() != rank && scores.rank() + 1 != rank) ||
      !std::ranges::equal(scores.dims().first(rank - 1), expected.dims().first(rank - 1))) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const RowTable ours, TableOf(expected, 4));
  ABSL_ASSIGN_OR_RETURN(const RowTable theirs, TableOf(actual, 4));
  ABSL_ASSIGN_OR_RETURN(const RowTable classes,
                        TableOf(scores, scores.rank() == rank ? scores.dims().back() : 1));
  if (ours.size() == 0 || classes.size() != ours.size()) return absl::OkStatus();
  bool are_corners = true;
  for (size_t row = 0; row < ours.size(); ++row) {
    are_corners &= ours[row][0] <= ours[row][2] && ours[row][1] <= ours[row][3];
  }
  for (size_t row = 0; const bool is_detection : DetectionsIn(classes)) {
    if (is_detection) {
      const bool stays = OverlapOf(ours[row], theirs[row], are_corners) >= kLeastOverlap;
      boxes = {boxes.count + 1, boxes.whole + 1, boxes.lost + (stays ? 0 : 1)};
    }
    ++row;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<MatchedRows>> MatchRows(const Tensor& expected, const Tensor& actual,
                                                     LostShare& rows) {
  constexpr double kMostSteps = 1e9;
  const std::optional<size_t> axis = ListAxisOf(expected.dims(), actual.dims());
  if (!axis || IsReal(expected) != IsReal(actual) ||
      (!IsReal(expected) && !IsInteger(expected.type()))) {
    return std::nullopt;
  }
  const size_t width = *ElementCount(expected.dims().subspan(*axis + 1));
  ABSL_ASSIGN_OR_RETURN(const RowTable ours, TableOf(expected, width));
  ABSL_ASSIGN_OR_RETURN(const RowTable theirs, TableOf(actual, width));
  const size_t our_length = expected.dims()[*axis];
  const size_t their_length = actual.dims()[*axis];
  const auto is_finite = [](double it) { return std::isfinite(it); };
  if (ours.values.size() != ElementCount(expected.dims()) ||
      theirs.values.size() != ElementCount(actual.dims()) ||
      static_cast<double>(ours.values.size()) * static_cast<double>(their_length) > kMostSteps ||
      !std::ranges::all_of(ours.values, is_finite) ||
      !std::ranges::all_of(theirs.values, is_finite)) {
    return std::nullopt;
  }
  const RowMatcher matcher(ours, theirs, !IsReal(expected));
  std::vector<bool> taken(theirs.size());
  std::vector<size_t> our_rows;
  std::vector<size_t> their_rows;
  const auto count = [&](double weight, bool is_matched) {
    rows = {rows.count + 1, rows.whole + weight, rows.lost + (is_matched ? 0 : weight)};
  };
  for (size_t row = 0; row < ours.size(); ++row) {
    const size_t first = row / our_length * their_length;
    const std::optional<size_t> match = matcher.MatchOf(row, first, first + their_length, taken);
    count(matcher.WeightOf(ours, row, our_length), match.has_value());
    if (!match) continue;
    taken[*match] = true;
    our_rows.push_back(row);
    their_rows.push_back(*match);
  }
  for (size_t row = 0; row < theirs.size(); ++row) {
    count(matcher.WeightOf(theirs, row, their_length), taken[row]);
  }
  return MatchedRows{TensorOfRows(ours, our_rows, expected.type()),
                     TensorOfRows(theirs, their_rows, actual.type())};
}

}  // namespace onnxmill
