#include "engine/verify/stacking.h"

#include <algorithm>
#include <string>

#include "base/text.h"

namespace onnxmill {
namespace {

// They have the same sizes, and the same values in the inputs that all rows share.
absl::StatusOr<bool> CanShareARun(const Feeds& first, const Feeds& second, const Pairing& pairing) {
  for (const NamedValue& feed : first) {
    const auto other = std::ranges::find(second, feed.name, &NamedValue::name);
    if (other == second.end() || other->parts.size() != feed.parts.size()) return false;
    for (size_t i = 0; i < feed.parts.size(); ++i) {
      const Tensor& a = feed.parts[i];
      const Tensor& b = other->parts[i];
      if (!std::ranges::equal(a.dims(), b.dims())) return false;
      if (pairing.changes.batch_axes.contains(feed.name)) continue;
      ABSL_ASSIGN_OR_RETURN(const bool are_equal, AreEqual(*a.payload(), *b.payload()));
      if (!are_equal || !std::ranges::equal(a.header().string_data(), b.header().string_data())) {
        return false;
      }
    }
  }
  return first.size() == second.size();
}

}  // namespace

absl::StatusOr<std::vector<size_t>> BatchFrom(size_t index, const Selection& samples,
                                              const Pairing& pairing) {
  std::vector<size_t> batch(pairing.rows, index);
  if (pairing.rows == 1) return batch;
  ABSL_ASSIGN_OR_RETURN(const Feeds first, samples.read(index));
  const size_t place = std::ranges::find(samples.indices, index) - samples.indices.begin();
  for (size_t row = 1; row < batch.size(); ++row) {
    const size_t next = samples.indices[(place + row) % samples.indices.size()];
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples.read(next));
    ABSL_ASSIGN_OR_RETURN(const bool fits, CanShareARun(first, feeds, pairing));
    if (fits) batch[row] = next;
  }
  return batch;
}

absl::StatusOr<std::vector<Tensor>> Stacked(std::span<const std::vector<Tensor>> rows,
                                            const std::string& name, const Pairing& pairing) {
  const auto found = pairing.changes.batch_axes.find(name);
  if (rows.size() == 1 || found == pairing.changes.batch_axes.end()) return rows.front();
  const int64_t axis = found->second;
  const auto fits = [&](const std::vector<Tensor>& row) {
    return row.size() == 1 && std::cmp_less(axis, row[0].rank()) &&
           std::ranges::equal(row[0].dims(), rows[0][0].dims());
  };
  if (!std::ranges::all_of(rows, fits)) {
    return Error(Reason::kCannotConvert, Quote(name), " has other sizes for each sample.");
  }
  const Tensor& first = rows[0][0];
  std::vector<std::string> contents;
  for (const std::vector<Tensor>& row : rows) {
    ABSL_ASSIGN_OR_RETURN(contents.emplace_back(), row[0].payload()->ReadAll());
  }
  Ints dims(first.dims().begin(), first.dims().end());
  dims[axis] *= std::ssize(rows);
  onnx::TensorProto header = Tensor(first.type(), dims, nullptr).header();
  std::string bytes;
  const uint64_t runs = ElementCount(first.dims().first(axis)).value_or(0);
  for (uint64_t run = 0; run < runs; ++run) {
    for (size_t row = 0; row < rows.size(); ++row) {
      const size_t size = contents[row].size() / runs;
      bytes.append(contents[row], run * size, size);
      const auto& strings = rows[row][0].header().string_data();
      const auto count = static_cast<int>(strings.size() / runs);
      for (int i = 0; i < count; ++i) {
        header.add_string_data(strings[(static_cast<int>(run) * count) + i]);
      }
    }
  }
  return std::vector{Tensor(std::move(header), MemoryPayload(std::move(bytes)))};
}

}  // namespace onnxmill
