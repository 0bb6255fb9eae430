#include "base/parallel.h"

#include <vector>

#include "tests/support/status.h"

namespace onnxmill {
namespace {

TEST(ParallelFor, RunsEachTaskOnce) {
  std::vector<int> runs(1000);
  Must(ParallelFor(4, runs.size(), [&](size_t i) {
    ++runs[i];
    return absl::OkStatus();
  }));
  EXPECT_THAT(runs, ::testing::Each(1));
}

TEST(ParallelFor, ReturnsTheErrorOfTheLowestIndex) {
  for (int threads = 1; threads <= 8; ++threads) {
    const absl::Status status = ParallelFor(threads, 1000, [](size_t i) {
      return i < 500 ? absl::OkStatus() : Error(Reason::kIoError, "task ", i);
    });
    EXPECT_THAT(status, Fails(Reason::kIoError, "task 500"));
  }
}

}  // namespace
}  // namespace onnxmill
