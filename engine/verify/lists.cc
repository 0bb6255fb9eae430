#include "engine/verify/lists.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/runtime/sample_types.h"
#include "engine/verify/reals.h"

namespace onnxmill {
namespace {

// A wider row, such as a mask, says by this many of its values which row it is.
constexpr size_t kWidestRecord = 16;
// How far from its own place a row's match is looked for, and how far beyond the first that fits.
constexpr size_t kFarthestMatch = 1'024;
constexpr size_t kStepsAfterAFit = 16;

// How a pair of tensors is cut: into so many lists, of so many rows in each model.
struct ListShape {
  size_t lists;
  size_t our_length;
  size_t their_length;
  auto operator<=>(const ListShape&) const = default;
};

// The axis whose sizes differ. If none does, the first that is not one of size 1, nor a batch
// before rows of a few numbers.
std::optional<size_t> ListAxisOf(const ListPair& pair) {
  const std::span<const int64_t> a = pair.expected.dims();
  const std::span<const int64_t> b = pair.actual.dims();
  const bool are_numbers = IsReal(pair.expected)
                               ? IsReal(pair.actual)
                               : IsInteger(pair.expected.type()) && IsInteger(pair.actual.type());
  if (a.empty() || a.size() != b.size() || !are_numbers) return std::nullopt;
  size_t axis = std::ranges::mismatch(a, b).in1 - a.begin();
  if (axis == a.size()) {
    const size_t first = std::ranges::find_if(a, [](int64_t it) { return it != 1; }) - a.begin();
    axis = pair.runs_along_last_axis ? a.size() - 1 : std::min(first, a.size() - 1);
    if (axis == 0 && a.size() == 3 && std::cmp_less_equal(a[2], kWidestRecord)) axis = 1;
  }
  return std::ranges::equal(a.subspan(axis + 1), b.subspan(axis + 1)) ? std::optional(axis)
                                                                      : std::nullopt;
}

// One number of each row, in both models.
struct Column {
  std::vector<double> ours;
  std::vector<double> theirs;
  double slack = 0;  // By which a match may differ.
  bool is_confidence = false;
};

bool AllOf(const Column& column, bool (*holds)(double)) {
  return std::ranges::all_of(column.ours, holds) && std::ranges::all_of(column.theirs, holds);
}

absl::Status ReadColumns(const Tensor& tensor, size_t width, std::span<Column> columns,
                         std::vector<double> Column::* side) {
  const Tensor reals = IsReal(tensor) ? tensor : *WithNumberType(tensor, DataType::kDouble);
  std::vector<double> row(width);
  for (uint64_t at = 0; at < *ElementCount(tensor.dims()); at += width) {
    ABSL_RETURN_IF_ERROR(ReadReals(reals, at, row));
    for (size_t i = 0; i < columns.size(); ++i) {
      // A wide row is cut into parts, each of which gives its mean.
      const auto part = std::span(row).subspan(i * width / columns.size(), width / columns.size());
      (columns[i].*side)
          .push_back(std::accumulate(part.begin(), part.end(), 0.0) /
                     static_cast<double>(part.size()));
    }
  }
  return absl::OkStatus();
}

// A row of a few numbers is a box, and then its confidence and its label.
absl::StatusOr<std::vector<Column>> ColumnsOf(const ListPair& pair, size_t width) {
  std::vector<Column> columns(std::min(width, kWidestRecord));
  ABSL_RETURN_IF_ERROR(ReadColumns(pair.expected, width, columns, &Column::ours));
  ABSL_RETURN_IF_ERROR(ReadColumns(pair.actual, width, columns, &Column::theirs));
  double power = 0;
  double count = 1e-9;
  for (const Column& column : columns) {
    for (const double value : column.ours) power += std::isfinite(value) ? value * value : 0;
    count += static_cast<double>(column.ours.size());
  }
  for (size_t index = 0; Column& column : columns) {
    const bool is_a_field = width == 1 || (width <= kWidestRecord && index >= 4);
    const bool is_a_corner = width >= 4 && index < 4;
    ++index;
    column.slack = std::sqrt(power / count) / (width > kWidestRecord ? 2 : 10);
    if (AllOf(column, [](double it) { return it == std::trunc(it); }) && !is_a_corner) {
      column.slack = 0;
    } else if (is_a_field && AllOf(column, [](double it) { return it >= 0 && it <= 1; })) {
      column.slack = 0.25;
      column.is_confidence = true;
    }
  }
  return columns;
}

// Infinite unless each number is within its slack.
double DistanceOf(std::span<const Column> columns, size_t ours, size_t theirs) {
  double sum = 0;
  for (const Column& column : columns) {
    const double a = column.ours[ours];
    const double b = column.theirs[theirs];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double steps = std::abs(a - b) / column.slack;
    if (!(steps <= 1)) return HUGE_VAL;
    sum += steps * steps;
  }
  return sum;
}

struct Matching {
  std::vector<size_t> ours;
  std::vector<size_t> theirs;
  LostShare rows;
};

Matching MatchRows(std::span<const Column> columns, const ListShape& shape) {
  const auto confidence = std::ranges::find_if(columns, &Column::is_confidence);
  const auto weight = [&](std::vector<double> Column::* side, size_t row, size_t length) {
    return confidence != columns.end() ? ((*confidence).*side)[row]
                                       : 1 / static_cast<double>((row % length) + 1);
  };
  Matching matching;
  std::vector<bool> taken(shape.lists * shape.their_length);
  for (size_t row = 0; row < shape.lists * shape.our_length; ++row) {
    const size_t first = row / shape.our_length * shape.their_length;
    const size_t place = row % shape.our_length;
    size_t nearest = 0;
    double least = HUGE_VAL;
    size_t end = std::min(kFarthestMatch, std::max(shape.our_length, shape.their_length));
    for (size_t step = 0; step < end && least > 0; ++step) {
      // Before the first row, the difference wraps around to past the last.
      for (const size_t other : {place + step, place - step}) {
        if (other >= shape.their_length || taken[first + other]) continue;
        const double distance = DistanceOf(columns, row, first + other);
        if (distance >= least) continue;
        least = distance;
        nearest = first + other;
        end = std::min(end, step + kStepsAfterAFit);
      }
    }
    matching.rows.Add(weight(&Column::ours, row, shape.our_length), least == HUGE_VAL);
    if (least == HUGE_VAL) continue;
    taken[nearest] = true;
    matching.ours.push_back(row);
    matching.theirs.push_back(nearest);
  }
  for (size_t row = 0; row < taken.size(); ++row) {
    matching.rows.Add(weight(&Column::theirs, row, shape.their_length), !taken[row]);
  }
  return matching;
}

absl::StatusOr<Tensor> RowsOf(const Tensor& tensor, size_t width, std::span<const size_t> rows) {
  const size_t size = RawSize(tensor.type(), width);
  std::string bytes(rows.size() * size, '\0');
  for (size_t i = 0; i < rows.size(); ++i) {
    ABSL_RETURN_IF_ERROR(
        tensor.payload()->Read(rows[i] * size, std::span(bytes).subspan(i * size, size)));
  }
  return Tensor(tensor.type(), Ints{std::ssize(rows), static_cast<int64_t>(width)},
                MemoryPayload(std::move(bytes)));
}

}  // namespace

absl::Status MatchLists(std::span<ListPair> lists) {
  // Each with the width of its rows.
  std::map<ListShape, std::vector<std::pair<ListPair*, size_t>>> groups;
  for (ListPair& pair : lists) {
    const std::optional<size_t> axis = ListAxisOf(pair);
    const std::span<const int64_t> dims = pair.expected.dims();
    const size_t width = axis ? *ElementCount(dims.subspan(*axis + 1)) : 0;
    if (width == 0 ||
        std::min(InfoOf(pair.expected.type()).bits, InfoOf(pair.actual.type()).bits) < 8) {
      continue;
    }
    const ListShape shape = {*ElementCount(dims.first(*axis)), static_cast<size_t>(dims[*axis]),
                             static_cast<size_t>(pair.actual.dims()[*axis])};
    groups[shape].emplace_back(&pair, width);
  }
  for (const auto& [shape, members] : groups) {
    const bool has_records =
        std::ranges::any_of(members, [](const auto& it) { return it.second <= kWidestRecord; });
    std::vector<Column> columns;
    for (const auto& [pair, width] : members) {
      if (has_records && width > kWidestRecord) continue;
      ABSL_ASSIGN_OR_RETURN(std::vector<Column> own, ColumnsOf(*pair, width));
      std::ranges::move(own, std::back_inserter(columns));
    }
    const Matching matching = MatchRows(columns, shape);
    for (const auto& [pair, width] : members) {
      ABSL_ASSIGN_OR_RETURN(pair->expected, RowsOf(pair->expected, width, matching.ours));
      ABSL_ASSIGN_OR_RETURN(pair->actual, RowsOf(pair->actual, width, matching.theirs));
      pair->rows = matching.rows;
    }
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
