#include "engine/tensor/float_scan.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>

#include "engine/tensor/kernels.h"

namespace onnxmill {
namespace {

using Measure = uint32_t (*)(std::span<const float>);

// For each payload, the largest `measure` of its blocks. Reading stops once that reaches `enough`.
absl::StatusOr<std::vector<uint32_t>> MaxOverBlocks(std::span<const PayloadPtr> payloads,
                                                    Measure measure, uint32_t enough,
                                                    const Execution& execution) {
  struct Task {
    size_t payload;
    uint64_t offset;
  };
  std::vector<Task> tasks;
  uint64_t total = 0;
  for (size_t i = 0; i < payloads.size(); ++i) {
    total += payloads[i]->size();
    for (uint64_t at = 0; at < payloads[i]->size(); at += kTaskBytes) tasks.push_back({i, at});
  }

  std::vector<std::atomic<uint32_t>> maxima(payloads.size());
  std::atomic<uint64_t> done = 0;
  ABSL_RETURN_IF_ERROR(ParallelFor(execution.threads, tasks.size(), [&](size_t i) -> absl::Status {
    const Payload& payload = *payloads[tasks[i].payload];
    std::atomic<uint32_t>& maximum = maxima[tasks[i].payload];
    const uint64_t start = tasks[i].offset;
    const uint64_t end = std::min(start + kTaskBytes, payload.size());
    const auto buffer =
        std::make_unique_for_overwrite<float[]>(std::min(kBlockBytes, end - start) / sizeof(float));
    for (uint64_t at = start; at < end && maximum < enough; at += kBlockBytes) {
      const size_t size = std::min(kBlockBytes, end - at);
      ABSL_RETURN_IF_ERROR(payload.Read(at, {reinterpret_cast<char*>(buffer.get()), size}));
      const uint32_t found = measure({buffer.get(), size / sizeof(float)});
      uint32_t known = maximum;
      while (known < found && !maximum.compare_exchange_weak(known, found)) {
      }
    }
    execution.on_progress(done += end - start, total);
    return absl::OkStatus();
  }));
  return std::vector<uint32_t>(maxima.begin(), maxima.end());
}

absl::StatusOr<std::vector<float>> Magnitudes(std::span<const PayloadPtr> payloads, Measure measure,
                                              const Execution& execution) {
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<uint32_t> bits,
      MaxOverBlocks(payloads, measure, std::numeric_limits<uint32_t>::max(), execution));
  std::vector<float> magnitudes(bits.size());
  std::ranges::transform(bits, magnitudes.begin(), std::bit_cast<float, uint32_t>);
  return magnitudes;
}

uint32_t MaxFiniteMagnitudeBits(std::span<const float> block) {
  return std::bit_cast<uint32_t>(LargestBelow(block, INFINITY));
}

}  // namespace

absl::StatusOr<std::vector<float>> MaxMagnitudes(std::span<const PayloadPtr> payloads,
                                                 const Execution& execution) {
  return Magnitudes(payloads, MaxMagnitudeBits, execution);
}

absl::StatusOr<std::vector<float>> MaxFiniteMagnitudes(std::span<const PayloadPtr> payloads,
                                                       const Execution& execution) {
  return Magnitudes(payloads, MaxFiniteMagnitudeBits, execution);
}

absl::StatusOr<std::vector<bool>> AreExactInFloat16(std::span<const PayloadPtr> payloads,
                                                    const Execution& execution) {
  const auto is_inexact = [](std::span<const float> block) -> uint32_t {
    return IsExactInFloat16(block) ? 0 : 1;
  };
  ABSL_ASSIGN_OR_RETURN(const std::vector<uint32_t> inexact,
                        MaxOverBlocks(payloads, is_inexact, 1, execution));
  std::vector<bool> exact(inexact.begin(), inexact.end());
  exact.flip();
  return exact;
}

}  // namespace onnxmill
