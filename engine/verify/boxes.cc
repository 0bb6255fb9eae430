#include "engine/verify/boxes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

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

  std::vector<double> values;
  size_t width;
};

// It has no rows if the tensor is too large, or holds no floats.
absl::StatusOr<RowTable> TableOf(const Tensor& tensor, size_t width) {
  const uint64_t count = *ElementCount(tensor.dims());
  RowTable table = {
      std::vector<double>(IsReal(tensor) && count <= kMostValuesOfADetector ? count : 0), width};
  if (!table.values.empty()) ABSL_RETURN_IF_ERROR(ReadReals(tensor, 0, table.values));
  return table;
}

bool IsAShare(double value) { return value >= 0 && value <= 1; }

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
    detections.push_back(is_sure && (!has_background || tops[row] != background));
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
  bool are_centres = true;
  for (size_t row = 0; row < ours.size(); ++row) {
    are_corners &= ours[row][0] <= ours[row][2] && ours[row][1] <= ours[row][3];
    are_centres &= ours[row][2] >= 0 && ours[row][3] >= 0;
  }
  if (!are_corners && !are_centres) return absl::OkStatus();
  for (size_t row = 0; const bool is_detection : DetectionsIn(classes)) {
    if (is_detection) {
      const double overlap = OverlapOf(ours[row], theirs[row], are_corners);
      boxes.Add(1, !(overlap >= kLeastOverlap));
      boxes.squared_gaps += IsAShare(overlap) ? (1 - overlap) * (1 - overlap) : 1;
    }
    ++row;
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
