#include "engine/tensor/quantizer.h"

#include <cmath>
#include <cstring>

#include "tests/support/protos.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

// Reads a quantized matrix back by the layouts' definitions alone.
class Decoder {
 public:
  Decoder(const QuantizeJob& job, const QuantizedMatrix& matrix)
      : job_(job),
        codes_(Must(matrix.codes->ReadAll())),
        scales_(Must(matrix.scales->ReadAll())),
        zeros_(Must(matrix.zero_points->ReadAll())),
        steps_(Must(matrix.steps->ReadAll())) {}

  // The value, and the step of its group.
  std::pair<float, float> At(uint64_t row, uint64_t column) const {
    const bool is_lines = job_.layout == CodeLayout::kLines;
    const auto [line, place] =
        job_.groups_along_rows ? std::pair(row, column) : std::pair(column, row);
    const uint64_t groups = job_.groups_in_line();
    const uint64_t group = place / job_.group_size;
    const uint64_t grid = is_lines || job_.groups_along_rows ? (line * groups) + group
                                                             : (group * job_.columns) + column;
    const int middle = 1 << (job_.bits - 1);
    int code = Code(codes_, is_lines ? (line * groups * job_.group_size) + place
                                     : (row * job_.columns) + column);
    if (job_.symmetric && !is_lines) code ^= middle;
    const uint64_t zero_at =
        is_lines && job_.bits == 4 ? (line * (groups + (groups % 2))) + group : grid;
    float scale = 0;
    std::memcpy(&scale, job_.has_byte_scales ? &steps_.at(4 * line) : &scales_.at(4 * grid), 4);
    if (job_.has_byte_scales) {
      const char byte = scales_.at(grid);
      scale *= static_cast<float>(job_.symmetric ? static_cast<int8_t>(byte)
                                                 : static_cast<uint8_t>(byte));
    }
    return {static_cast<float>(code - (job_.symmetric ? middle : Code(zeros_, zero_at))) * scale,
            std::abs(scale)};
  }

 private:
  int Code(const std::string& bytes, uint64_t index) const {
    const auto byte = static_cast<uint8_t>(bytes.at(index * job_.bits / 8));
    return job_.bits == 8 ? byte : (byte >> (4 * (index % 2))) & 15;
  }

  QuantizeJob job_;
  std::string codes_;
  std::string scales_;
  std::string zeros_;
  std::string steps_;
};

TEST(Quantizer, AMatrixOfSeveralTilesIsRightInEachLayoutOnAnyThreads) {
  // Odd both ways, and more than one tile.
  constexpr uint64_t kRows = 2051;
  constexpr uint64_t kColumns = 2133;
  const std::vector<float> values = Noise(kRows * kColumns);
  const PayloadPtr matrix = MemoryPayload(BytesOf(values));
  std::vector<QuantizeJob> jobs;
  for (const bool along_rows : {true, false}) {
    const uint64_t line = along_rows ? kColumns : kRows;
    jobs.push_back({matrix, DataType::kFloat, kRows, kColumns, along_rows, line, 4, along_rows,
                    CodeLayout::kPlain});
    jobs.push_back({matrix, DataType::kFloat, kRows, kColumns, along_rows, 33, along_rows ? 8 : 4,
                    !along_rows, CodeLayout::kPlain});
    jobs.push_back(
        {matrix, DataType::kFloat, kRows, kColumns, along_rows, 32, 4, false, CodeLayout::kLines});
    jobs.push_back({matrix, DataType::kFloat, kRows, kColumns, along_rows, 32, along_rows ? 8 : 4,
                    along_rows, CodeLayout::kLines, /*has_byte_scales=*/true});
  }
  const Sandbox sandbox;
  Spill spill(sandbox / "spill");
  const auto results = Must(QuantizeMatrices(jobs, spill, {.threads = 3}));
  const auto alone = Must(QuantizeMatrices(jobs, spill, {.threads = 1}));
  for (size_t i = 0; i < jobs.size(); ++i) {
    EXPECT_TRUE(Must(results[i]->codes->ReadAll()) == Must(alone[i]->codes->ReadAll()));
    EXPECT_EQ(results[i]->loss.noise, alone[i]->loss.noise);
    const Decoder decoder(jobs[i], *results[i]);
    for (uint64_t at = values.size() - 1; at > 211; at -= 211) {
      const auto [restored, step] = decoder.At(at / kColumns, at % kColumns);
      // Symmetric codes have no counterpart to the lowest.
      ASSERT_NEAR(restored, values[at], step * (jobs[i].symmetric ? 1.001 : 0.501))
          << i << " " << at;
      ASSERT_LE(std::abs(restored - values[at]), results[i]->loss.max_error * 1.001);
    }
  }
}

}  // namespace
}  // namespace onnxmill
