#include "engine/tensor/quantizer.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <string>
#include <utility>

#include "engine/tensor/code_packing.h"
#include "engine/tensor/float_cast.h"
#include "engine/tensor/grid_search.h"
#include "engine/tensor/kernels.h"
#include "engine/tensor/rounding_kernels.h"
#include "engine/tensor/scale_bytes.h"
#include "engine/tensor/transposed.h"

namespace onnxmill {
namespace {

// A thread's share of a matrix, and how much of that it holds as floats at a time.
constexpr uint64_t kTileValues = 4 * kMiB;
constexpr uint64_t kChunkValues = 128 * kKiB;
// Reading a narrower strip would cost more in system calls than in bytes.
constexpr uint64_t kMinStripColumns = 512;

uint64_t RoundUp(uint64_t count, uint64_t step) { return (count + step - 1) / step * step; }

// A rectangle of a matrix whose codes, scales and zero points are each one run of whole bytes.
struct Tile {
  size_t job;
  uint64_t row;
  uint64_t rows;
  uint64_t column;
  uint64_t columns;
};

bool IsReadInStrips(const QuantizeJob& job) {
  return job.layout == CodeLayout::kLines && !job.groups_along_rows;
}

void AddTiles(size_t index, const QuantizeJob& job, std::vector<Tile>& tiles) {
  if (IsReadInStrips(job)) {
    const uint64_t most = std::max<uint64_t>(1, 4 * kTileValues / job.rows);
    const uint64_t width = std::min(most, std::max(kMinStripColumns, kTileValues / job.rows));
    for (uint64_t at = 0; at < job.columns; at += width) {
      tiles.push_back({index, 0, job.rows, at, std::min(width, job.columns - at)});
    }
    return;
  }
  // An even number of groups, so that no byte is shared with the next tile.
  const uint64_t height = RoundUp(std::max<uint64_t>(1, kTileValues / job.columns),
                                  2 * (job.groups_along_rows ? 1 : job.group_size));
  for (uint64_t at = 0; at < job.rows; at += height) {
    tiles.push_back({index, at, std::min(height, job.rows - at), 0, job.columns});
  }
}

struct TileResult {
  std::vector<PayloadPtr> codes;
  std::vector<PayloadPtr> scales;
  std::vector<PayloadPtr> zero_points;
  std::vector<PayloadPtr> steps;
  Loss loss;
  bool is_in_range = true;
};

class TileQuantizer {
 public:
  using Store = absl::FunctionRef<absl::StatusOr<PayloadPtr>(std::string_view)>;

  TileQuantizer(const QuantizeJob& job, const Tile& tile, Store store)
      : job_(job), tile_(tile), format_(*FloatFormat::Of(job.type)), store_(store) {}

  absl::StatusOr<TileResult> Run() && {
    ABSL_RETURN_IF_ERROR(job_.groups_along_rows ? RunAlongRows() : RunDownColumns());
    if (!result_.is_in_range) return std::move(result_);
    if (is_transposing()) {
      codes_ = Transposed(codes_, tile_.columns);
      scales_ = Transposed(scales_, tile_.columns);
      zeros_ = Transposed(zeros_, tile_.columns);
    }
    ABSL_RETURN_IF_ERROR(StoreCodes(codes_.size()));
    ABSL_RETURN_IF_ERROR(StoreGrids());
    return std::move(result_);
  }

 private:
  bool is_lines() const { return job_.layout == CodeLayout::kLines; }
  bool is_transposing() const { return IsReadInStrips(job_); }
  uint64_t chunk_rows() const { return std::max<uint64_t>(1, kChunkValues / tile_.columns); }
  uint8_t middle() const { return 1 << (job_.bits - 1); }

  std::span<const float> Row(uint64_t index) const {
    return std::span(values_).subspan(index * tile_.columns, tile_.columns);
  }

  // Rows count from the top of the tile.
  absl::Status Load(uint64_t row, uint64_t rows) {
    if (loaded_ == std::pair(row, rows)) return absl::OkStatus();
    loaded_ = {row, rows};
    values_.resize(rows * tile_.columns);
    const uint64_t piece = tile_.columns == job_.columns ? values_.size() : tile_.columns;
    for (uint64_t i = 0; i * piece < values_.size(); ++i) {
      ABSL_RETURN_IF_ERROR(format_.Read(*job_.matrix,
                                        ((tile_.row + row + i) * job_.columns) + tile_.column,
                                        std::span(values_).subspan(i * piece, piece)));
    }
    result_.is_in_range &= std::bit_cast<float>(MaxMagnitudeBits(values_)) <= format_.max / 2;
    return absl::OkStatus();
  }

  // Appends a scale and a zero point for each range, which takes in 0.
  void AddGrids(std::span<const float> low, std::span<const float> high) {
    const size_t first = scales_.size();
    for (size_t i = 0; i < low.size(); ++i) scales_.push_back(rules_.ScaleFor(low[i], high[i]));
    const std::span<float> added = std::span(scales_).subspan(first);
    format_.Round(added);
    if (job_.has_byte_scales && job_.groups_along_rows) {
      steps_.push_back(StepFor(std::bit_cast<float>(MaxMagnitudeBits(added)), job_.symmetric));
    }
    for (size_t i = 0; i < low.size(); ++i) {
      if (job_.has_byte_scales) {
        const float step = job_.groups_along_rows ? steps_.back() : steps_[i];
        added[i] = OnItsStep(added[i], step, job_.symmetric);
      }
      if (added[i] == 0) added[i] = LeastScale(job_.type);
      zeros_.push_back(rules_.ZeroFor(low[i], added[i]));
    }
  }

  // Appends the codes of `values`.
  void Encode(std::span<const float> values, const float* scales, const float* zeros) {
    const size_t first = codes_.size();
    codes_.resize(first + values.size());
    restored_.resize(LossMeter::kRun);
    for (size_t at = 0; at < values.size(); at += restored_.size()) {
      const auto run = values.subspan(at, std::min(restored_.size(), values.size() - at));
      Quantize(run, scales + at, zeros + at, rules_.max_code, &codes_[first + at],
               restored_.data());
      result_.loss += MeasureLoss(run, restored_.data(), std::numeric_limits<float>::max());
    }
  }

  absl::Status RunAlongRows() {
    const uint64_t groups = job_.groups_in_line();
    const uint64_t padded = groups * job_.group_size;
    std::vector<float> low;
    std::vector<float> high;
    std::vector<float> scales(padded);
    std::vector<float> zeros(padded);
    for (uint64_t top = 0; top < tile_.rows; top += chunk_rows()) {
      const uint64_t rows = std::min(chunk_rows(), tile_.rows - top);
      ABSL_RETURN_IF_ERROR(Load(top, rows));
      if (!result_.is_in_range) break;
      for (uint64_t row = 0; row < rows; ++row) {
        low.assign(groups, 0);
        high.assign(groups, 0);
        WidenRunRanges(Row(row), job_.group_size, low.data(), high.data());
        AddGrids(low, high);
        for (uint64_t i = 0; i < groups; ++i) {
          const size_t grid = scales_.size() - groups + i;
          std::fill_n(&scales[i * job_.group_size], job_.group_size, scales_[grid]);
          std::fill_n(&zeros[i * job_.group_size], job_.group_size, zeros_[grid]);
        }
        Encode(Row(row), scales.data(), zeros.data());
        if (is_lines()) codes_.resize(codes_.size() + padded - tile_.columns, middle());
      }
    }
    return absl::OkStatus();
  }

  // Those of the band of one group's height that begins at `top`.
  absl::Status ForEachRow(uint64_t top, absl::FunctionRef<void(std::span<const float>)> visit) {
    const uint64_t end = std::min(top + job_.group_size, tile_.rows);
    for (uint64_t at = top; at < end; at += chunk_rows()) {
      const uint64_t rows = std::min(chunk_rows(), end - at);
      ABSL_RETURN_IF_ERROR(Load(at, rows));
      for (uint64_t row = 0; row < rows; ++row) visit(Row(row));
      if (!is_lines() && codes_.size() > kTileValues) {
        ABSL_RETURN_IF_ERROR(StoreCodes(codes_.size() / 2 * 2));
      }
    }
    return absl::OkStatus();
  }

  absl::Status FindRanges(uint64_t top, std::vector<float>& low, std::vector<float>& high) {
    low.assign(tile_.columns, 0);
    high.assign(tile_.columns, 0);
    return ForEachRow(top, [&](auto row) { WidenRanges(row, low.data(), high.data()); });
  }

  // A column's step follows from all its groups, so this reads the tile once more.
  absl::Status FindSteps() {
    std::vector<float> low;
    std::vector<float> high;
    steps_.resize(tile_.columns);
    for (uint64_t top = 0; top < tile_.rows; top += job_.group_size) {
      ABSL_RETURN_IF_ERROR(FindRanges(top, low, high));
      for (size_t i = 0; i < steps_.size(); ++i) {
        steps_[i] = std::max(steps_[i], std::abs(rules_.ScaleFor(low[i], high[i])));
      }
    }
    for (float& step : steps_) step = StepFor(step, job_.symmetric);
    return absl::OkStatus();
  }

  // Reads each band of rows for its ranges, and again if it was too large to keep.
  absl::Status RunDownColumns() {
    if (job_.has_byte_scales) ABSL_RETURN_IF_ERROR(FindSteps());
    std::vector<float> low;
    std::vector<float> high;
    for (uint64_t top = 0; top < tile_.rows; top += job_.group_size) {
      ABSL_RETURN_IF_ERROR(FindRanges(top, low, high));
      if (!result_.is_in_range) break;
      AddGrids(low, high);
      const size_t grids = scales_.size() - tile_.columns;
      ABSL_RETURN_IF_ERROR(
          ForEachRow(top, [&](auto row) { Encode(row, &scales_[grids], &zeros_[grids]); }));
    }
    if (!is_lines() || !result_.is_in_range) return absl::OkStatus();
    codes_.resize(job_.groups_in_line() * job_.group_size * tile_.columns, middle());
    if (job_.bits == 4) JoinRowsInPairs();
    return absl::OkStatus();
  }

  // Halves what there is to transpose.
  void JoinRowsInPairs() {
    const uint64_t width = tile_.columns;
    for (size_t at = 0; at < codes_.size(); at += 2 * width) {
      JoinNibbles({&codes_[at], width}, &codes_[at + width], &codes_[at / 2]);
    }
    codes_.resize(codes_.size() / 2);
  }

  // Moves the first `count` codes to the spill.
  absl::Status StoreCodes(size_t count) {
    const std::span<uint8_t> codes = std::span(codes_).first(count);
    std::string bytes;
    // Transposed codes have been joined in pairs already.
    AppendCodes(codes, is_transposing() ? 8 : job_.bits, job_.has_signed_codes(), bytes);
    ABSL_ASSIGN_OR_RETURN(result_.codes.emplace_back(), store_(bytes));
    codes_.erase(codes_.begin(), codes_.begin() + std::ssize(codes));
    return absl::OkStatus();
  }

  absl::Status StoreGrids() {
    auto [bytes, steps] = StoredScales(job_, scales_, steps_);
    ABSL_ASSIGN_OR_RETURN(result_.scales.emplace_back(), store_(bytes));
    ABSL_ASSIGN_OR_RETURN(result_.steps.emplace_back(), store_(steps));
    if (job_.symmetric) return absl::OkStatus();

    std::vector<uint8_t> zeros(zeros_.begin(), zeros_.end());
    const size_t line = is_lines() ? job_.groups_in_line() : zeros.size();
    bytes.clear();
    for (size_t at = 0; at < zeros.size(); at += line) {
      AppendCodes({&zeros[at], line}, job_.bits, /*are_signed=*/false, bytes);
    }
    ABSL_ASSIGN_OR_RETURN(result_.zero_points.emplace_back(), store_(bytes));
    return absl::OkStatus();
  }

  const QuantizeJob& job_;
  const Tile& tile_;
  const FloatFormat& format_;
  Store store_;
  GridRules rules_ = GridRules::Of(job_);
  std::pair<uint64_t, uint64_t> loaded_;
  std::vector<float> values_;
  std::vector<float> restored_;
  std::vector<uint8_t> codes_;
  std::vector<float> scales_;
  std::vector<float> zeros_;
  std::vector<float> steps_;  // Of each line, for scales that are bytes.
  TileResult result_;
};

}  // namespace

absl::StatusOr<std::vector<std::optional<QuantizedMatrix>>> QuantizeMatrices(
    std::vector<QuantizeJob> jobs, Spill& spill, const Execution& execution) {
  std::vector<Tile> tiles;
  uint64_t total = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (IsReadInStrips(jobs[i]) && jobs[i].matrix->prefers_order()) {
      ABSL_ASSIGN_OR_RETURN(jobs[i].matrix, spill.Copy(*jobs[i].matrix));
    }
    AddTiles(i, jobs[i], tiles);
    total += jobs[i].matrix->size();
  }

  std::mutex mutex;
  const auto store = [&](std::string_view bytes) {
    const std::scoped_lock lock(mutex);
    return spill.Store([&](Spill::Append append) { return append(bytes); });
  };
  std::vector<TileResult> parts(tiles.size());
  std::atomic<uint64_t> done = 0;
  ABSL_RETURN_IF_ERROR(ParallelFor(execution.threads, tiles.size(), [&](size_t i) -> absl::Status {
    const QuantizeJob& job = jobs[tiles[i].job];
    ABSL_ASSIGN_OR_RETURN(parts[i], TileQuantizer(job, tiles[i], store).Run());
    execution.on_progress(done += RawSize(job.type, tiles[i].rows * tiles[i].columns), total);
    return absl::OkStatus();
  }));

  std::vector<TileResult> wholes(jobs.size());
  for (size_t i = 0; i < tiles.size(); ++i) {
    TileResult& whole = wholes[tiles[i].job];
    for (const auto list :
         {&TileResult::codes, &TileResult::scales, &TileResult::zero_points, &TileResult::steps}) {
      std::ranges::move(parts[i].*list, std::back_inserter(whole.*list));
    }
    whole.loss += parts[i].loss;
    whole.is_in_range &= parts[i].is_in_range;
  }
  std::vector<std::optional<QuantizedMatrix>> results;
  for (TileResult& whole : wholes) {
    std::optional<QuantizedMatrix>& result = results.emplace_back();
    if (!whole.is_in_range) continue;
    result = {JoinedPayload(std::move(whole.codes)), JoinedPayload(std::move(whole.scales)),
              JoinedPayload(std::move(whole.zero_points)), JoinedPayload(std::move(whole.steps)),
              whole.loss};
  }
  return results;
}

}  // namespace onnxmill
