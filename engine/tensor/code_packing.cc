#include "engine/tensor/code_packing.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "engine/tensor/float_cast.h"
#include "engine/tensor/permuted_payload.h"
#include "engine/tensor/rounding_kernels.h"
#include "engine/tensor/scale_bytes.h"

namespace onnxmill {
namespace {

struct Runs {
  uint64_t length;
  uint64_t padded;  // Even, unless it is the only run or the codes have 8 bits.
  bool are_signed = false;
};

// Two codes of 4 bits share a byte, but not across runs. The last run may be short.
absl::StatusOr<PayloadPtr> PackRuns(const Payload& codes, Runs runs, int bits, Spill& spill) {
  return spill.Store([&](Spill::Append append) -> absl::Status {
    std::vector<uint8_t> run;
    std::string packed;
    for (uint64_t at = 0; at < codes.size(); at += runs.length) {
      const uint64_t length = std::min(runs.length, codes.size() - at);
      run.assign(length + runs.padded - runs.length, 1 << (bits - 1));
      ABSL_RETURN_IF_ERROR(codes.Read(at, {reinterpret_cast<char*>(run.data()), length}));
      AppendCodes(run, bits, runs.are_signed, packed);
      if (packed.size() >= kBlockBytes) ABSL_RETURN_IF_ERROR(append(std::exchange(packed, {})));
    }
    return append(packed);
  });
}

}  // namespace

void AppendCodes(std::span<uint8_t> codes, int bits, bool are_signed, std::string& bytes) {
  if (are_signed) {
    const uint8_t sign = 1 << (bits - 1);
    for (uint8_t& code : codes) code ^= sign;
  }
  if (bits == 8) {
    bytes.append(reinterpret_cast<const char*>(codes.data()), codes.size());
    return;
  }
  const size_t start = bytes.size();
  bytes.resize(start + ((codes.size() + 1) / 2));
  PackNibbles(codes, reinterpret_cast<uint8_t*>(&bytes[start]));
}

std::pair<std::string, std::string> StoredScales(const QuantizeJob& job,
                                                 std::span<const float> scales,
                                                 std::span<const float> steps) {
  const auto stored = [&](std::span<const float> values) {
    std::string bytes(RawSize(job.type, values.size()), '\0');
    if (!values.empty()) FloatFormat::Of(job.type)->store(values, bytes.data());
    return bytes;
  };
  return {job.has_byte_scales ? BytesOfScales(scales, steps) : stored(scales), stored(steps)};
}

absl::StatusOr<QuantizedMatrix> PackCodes(const QuantizeJob& job, LineCodes lines, Spill& spill) {
  const uint64_t groups = job.groups_in_line();
  Runs codes = {job.line_length(), groups * job.group_size};
  Runs zeros = {groups, groups};
  if (job.layout == CodeLayout::kPlain) {
    zeros = codes = {kBlockBytes, kBlockBytes};
    codes.are_signed = job.has_signed_codes();
  }
  if (job.layout == CodeLayout::kPlain && !job.groups_along_rows) {
    const Permuter permuter;
    for (const auto& [payload, width] : {std::pair(&lines.codes, uint64_t{1}),
                                         {&lines.scales, RawSize(job.type, 1)},
                                         {&lines.zeros, 1}}) {
      const std::array dims = {static_cast<int64_t>(job.lines()),
                               static_cast<int64_t>((*payload)->size() / width / job.lines())};
      ABSL_ASSIGN_OR_RETURN(
          *payload, permuter.Permute(*payload, width, dims, std::array<int64_t, 2>{1, 0}, spill));
    }
  }
  QuantizedMatrix matrix = {.zero_points = MemoryPayload("")};
  ABSL_ASSIGN_OR_RETURN(matrix.codes, PackRuns(*lines.codes, codes, job.bits, spill));
  ABSL_ASSIGN_OR_RETURN(matrix.scales, spill.Copy(*lines.scales));
  ABSL_ASSIGN_OR_RETURN(matrix.steps, spill.Copy(*lines.steps));
  if (!job.symmetric) {
    ABSL_ASSIGN_OR_RETURN(matrix.zero_points, PackRuns(*lines.zeros, zeros, job.bits, spill));
  }
  return matrix;
}

}  // namespace onnxmill
