#include "engine/samples/stacks.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/samples/roles.h"
#include "re2/re2.h"

namespace onnxmill {
namespace {

constexpr int64_t kLeastStackedRows = 4;
// A table of many rows is cut into this many batches.
constexpr int64_t kMostBatches = 512;

Ints WithFirst(int64_t size, std::span<const int64_t> rest) {
  Ints dims = {size};
  dims.insert(dims.end(), rest.begin(), rest.end());
  return dims;
}

std::optional<Rows> RowsIfNotWhole(const Ints& dims, const ModelInput& input) {
  if (input.Takes(WithFirst(1, dims))) return Rows{WithFirst(1, dims)};
  if (const Ints ones(input.shape->dim_size(), 1); ElementCount(dims) == 1 && input.Takes(ones)) {
    return Rows{ones};
  }
  if (dims.empty() || dims.front() == 0) return std::nullopt;
  const int64_t total = dims.front();
  const Ints row(dims.begin() + 1, dims.end());
  if (input.Takes(row)) return Rows{row, total};
  const int64_t batch = input.shape->dim().empty() ? 0 : FixedSize(input.shape->dim(0)).value_or(0);
  // Four channels for an input of three are a mistake, and so is a longer vector.
  const bool is_a_stack =
      batch > 0 && (batch == 1 || !row.empty()) && (total % batch == 0 || total > 4 * batch);
  if (!is_a_stack || !input.Takes(WithFirst(batch, row))) return std::nullopt;
  return Rows{WithFirst(batch, row), total, batch};
}

bool IsWhole(const ArrayForInput& it) {
  return std::ranges::any_of(it.forms,
                             [&](const ModelInput& form) { return form.Takes(it.array->dims); });
}

// Null unless the model takes the array whole, with any size on its first axis.
const DeclaredDim* FreeFirstAxis(const ArrayForInput& it) {
  const auto& shape = it.forms.front().shape;
  const bool is_free = IsWhole(it) && shape && !shape->dim().empty() && !FixedSize(shape->dim(0));
  return is_free ? &shape->dim(0) : nullptr;
}

// Exporters call it "N", or give it a number or no name. "num_points" is no batch.
bool HasFreeBatch(const ArrayForInput& it) {
  const DeclaredDim* axis = FreeFirstAxis(it);
  if (axis == nullptr) return false;
  const std::string_view name = SymbolOf(*axis);
  return RoleOfAxis(name) == AxisRole::kBatch ||
         RE2::FullMatch(name, R"((?i)|n|b|bs|none|\?|-1|s\d+|unk__\d+|.*dynamicdimension\.\d+)");
}

// The batch that all arrays have, if the model takes them whole and nothing else in them can vary.
std::optional<int64_t> CommonBatch(std::span<const ArrayForInput> arrays) {
  std::optional<int64_t> batch;
  bool has_matrix = false;
  std::set<std::string_view> names;
  for (const ArrayForInput& it : arrays) {
    const auto& shape = it.forms.front().shape;
    if (HasFreeBatch(it)) {
      if (batch.value_or(it.array->dims.front()) != it.array->dims.front()) return std::nullopt;
      batch = it.array->dims.front();
      const std::string_view name = SymbolOf(*FreeFirstAxis(it));
      if (RoleOfAxis(name) == AxisRole::kBatch) names.insert(name);
      has_matrix |= it.array->dims.size() > 1;
    } else if (!shape || !std::ranges::all_of(shape->dim(), [](const DeclaredDim& dim) {
                 return FixedSize(dim).has_value();
               })) {
      return std::nullopt;
    }
  }
  // A batch of texts and a batch of images meet in every pair.
  return has_matrix && names.size() < 2 ? batch : std::nullopt;
}

}  // namespace

Tensor Rows::Of(const Tensor& array, int64_t sample) const {
  const bool is_longer = last > each && sample == samples() - 1;
  const int64_t count = is_longer ? last : each;
  const int64_t first = std::min(sample * each, total - count);
  const Ints own = is_longer ? WithFirst(last, std::span(dims).subspan(1)) : dims;
  if (array.type() != DataType::kString) {
    const uint64_t row = array.byte_size() / total;
    return {array.type(), own, PartOfPayload(array.payload(), first * row, count * row)};
  }
  const auto& strings = array.header().string_data();
  const int64_t row = strings.size() / total;
  onnx::TensorProto header = Tensor(DataType::kString, own, nullptr).header();
  header.mutable_string_data()->Assign(strings.begin() + (first * row),
                                       strings.begin() + ((first + count) * row));
  return {std::move(header), array.payload()};
}

absl::StatusOr<std::vector<Rows>> FindRows(std::span<const ArrayForInput> arrays, Batches batches) {
  std::vector<Rows> rows;
  Rows stack;
  const SavedArray* stacked = nullptr;
  for (const ArrayForInput& it : arrays) {
    std::optional<Rows> found;
    for (const ModelInput& form : it.forms) {
      if (!found && !IsWhole(it)) found = RowsIfNotWhole(it.array->dims, form);
    }
    const Rows& own = rows.emplace_back(found.value_or(Rows{it.array->dims}));
    if (own.total == 1) continue;
    if (stacked != nullptr && own.samples() != stack.samples()) {
      return Error(Reason::kBadSample, Quote(stacked->name), " holds ",
                   Plural(stack.samples(), "sample"), ", and ", Quote(it.array->name), " holds ",
                   own.samples(), ".\nSave as many for each input.");
    }
    stack = own;
    stacked = it.array;
  }
  if (stacked == nullptr) {
    stack.total = batches != Batches::kStay ? CommonBatch(arrays).value_or(0) : 0;
    if (stack.total < (batches == Batches::kAreRows ? 2 : kLeastStackedRows)) return rows;
    if (batches == Batches::kAreStacks) {
      stack.each = (stack.total + kMostBatches - 1) / kMostBatches;
      stack.last = kLeastStackedRows;
    }
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    const SavedArray& array = *arrays[i].array;
    if (FreeFirstAxis(arrays[i]) == nullptr || array.dims.front() != stack.total) continue;
    if (!HasFreeBatch(arrays[i])) {
      return Error(Reason::kBadSample, Quote(array.name), " may have a row for each of the ",
                   stack.total, " samples in ", Quote(stacked->name),
                   ", or be one value that all of them share.\nSave each sample as a file of its "
                   "own.");
    }
    rows[i] = {WithFirst(stack.each, std::span(array.dims).subspan(1)), stack.total, stack.each,
               stack.last};
  }
  return rows;
}

}  // namespace onnxmill
