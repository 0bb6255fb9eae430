#include "server/worker_pool.h"

#include <atomic>
#include <latch>
#include <thread>

#include "files/staged_output.h"
#include "tests/support/paths.h"
#include "tests/support/protos.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

class WorkerPoolTest : public ::testing::Test {
 protected:
  static std::unique_ptr<WorkerPool> StartPool(int size) {
    return Must(WorkerPool::Start({ProgramFolder() / "onnxmill-worker"}, size));
  }

  worker::v1::Job CopyInto(const std::string& folder) const {
    worker::v1::Job job;
    job.add_inputs()->set_path(input_.native());
    job.set_output_folder(sandbox_.Folder(folder).native());
    return job;
  }

  // One job for each of `names` arrives while the first holds the only worker.
  std::vector<int> OrderServed(const std::vector<std::string>& names) {
    const auto pool = StartPool(1);
    std::latch all_queued(1);
    std::vector<int> served;  // Only the job that holds the one worker adds to it.
    std::vector<std::jthread> clients;
    for (int i = 0; std::cmp_less(i, names.size()); ++i) {
      const auto arrived = std::make_shared<std::atomic_flag>();
      clients.emplace_back([&, i, arrived] {
        const auto watch = [&](const v1::Progress& progress) {
          arrived->test_and_set();
          arrived->notify_one();
          if (names[i] == "leaves") return Error(Reason::kCancelled, "left");
          if (progress.stage() == v1::STAGE_QUEUED) return absl::OkStatus();
          all_queued.wait();
          if (served.empty() || served.back() != i) served.push_back(i);
          return absl::OkStatus();
        };
        EXPECT_EQ(pool->Run(CopyInto(std::to_string(i)), {names[i]}, watch).ok(),
                  names[i] != "leaves");
      });
      arrived->wait(false);
    }
    all_queued.count_down();
    clients.clear();
    return served;
  }

  Sandbox sandbox_;
  const std::filesystem::path input_ =
      sandbox_.Write("model", MatMulChain(1, 32).SerializeAsString());
};

TEST_F(WorkerPoolTest, RunsMoreJobsThanItHasWorkers) {
  const auto pool = StartPool(2);
  std::vector<std::jthread> clients;
  clients.reserve(8);
  for (int i = 0; i < 8; ++i) {
    clients.emplace_back([&, name = std::to_string(i)] {
      EXPECT_EQ(pool->Run(CopyInto(name), {}, [](const v1::Progress&) { return absl::OkStatus(); })
                    .status(),
                absl::OkStatus());
      EXPECT_TRUE(ReadBytes(NumberedFile(sandbox_ / name, 0)) == ReadBytes(input_));
    });
  }
}

TEST_F(WorkerPoolTest, ServesInOrderOfArrivalAndLetsAWaiterLeave) {
  EXPECT_THAT(OrderServed({"a", "a", "leaves", "a", "a"}), ElementsAre(0, 1, 3, 4));
}

TEST_F(WorkerPoolTest, ClientsTakeTurns) {
  EXPECT_THAT(OrderServed({"a", "a", "a", "a", "b", "b", "c"}), ElementsAre(0, 4, 6, 1, 5, 2, 3));
}

TEST_F(WorkerPoolTest, SaysWhenTheProgramIsMissing) {
  EXPECT_THAT(WorkerPool::Start({sandbox_ / "nothing"}, 1).status(),
              Fails(Reason::kInternal, "cannot start"));
}

}  // namespace
}  // namespace onnxmill
