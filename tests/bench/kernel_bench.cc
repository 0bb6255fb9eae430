// Each kernel on one block, for every instruction set that this CPU has, beside memcpy.

#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "benchmark/benchmark.h"
#include "engine/tensor/hessian.h"
#include "engine/tensor/kernels.h"
#include "engine/tensor/payload.h"
#include "hwy/targets.h"

namespace onnxmill {
namespace {

using Kernel = std::function<void(std::span<const float>, char*)>;

void Register(const std::string& name, int64_t target, const Kernel& kernel) {
  benchmark::RegisterBenchmark(name, [=](benchmark::State& state) {
    hwy::SetSupportedTargetsForTest(target);
    std::vector<float> values(kBlockBytes / sizeof(float));
    std::mt19937 random(1);
    for (float& value : values) value = std::normal_distribution<float>(0, 0.05F)(random);
    // Buffers that start alike within a page slow some CPUs' copies down tenfold.
    std::vector<char> out(kBlockBytes + kKiB);
    while (state.KeepRunning()) {
      kernel(values, out.data() + kKiB);
      benchmark::ClobberMemory();
    }
    state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kBlockBytes));
  })->MinTime(0.2);
}

// Its items are multiply-adds.
void AddToAHessian(benchmark::State& state) {
  constexpr size_t kChannels = 4096;
  hwy::SetSupportedTargetsForTest(0);
  const std::vector<float> rows(512 * kChannels, 0.5F);
  Hessian hessian(kChannels);
  while (state.KeepRunning()) hessian.Add(rows);
  state.SetItemsProcessed(state.iterations() *
                          static_cast<int64_t>(rows.size() * (kChannels + 1) / 2));
}

void RegisterAll() {
  benchmark::RegisterBenchmark("Hessian", AddToAHessian);
  Register("memcpy", 0,
           [](auto values, char* out) { std::memcpy(out, values.data(), values.size_bytes()); });
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const std::string suffix = std::string("/") + hwy::TargetName(target);
    Register("MaxMagnitudeBits" + suffix, target,
             [](auto values, char*) { benchmark::DoNotOptimize(MaxMagnitudeBits(values)); });
    Register("IsExactInFloat16" + suffix, target,
             [](auto values, char*) { benchmark::DoNotOptimize(IsExactInFloat16(values)); });
    Register("ConvertToFloat16" + suffix, target, ConvertToFloat16);
  }
}

}  // namespace
}  // namespace onnxmill

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  onnxmill::RegisterAll();
  benchmark::RunSpecifiedBenchmarks();
}
