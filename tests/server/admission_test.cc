#include "server/admission.h"

#include <atomic>
#include <random>
#include <thread>

#include "tests/support/status.h"

namespace onnxmill {
namespace {

TEST(Admission, TellsBusyFromNever) {
  Admission admission(2, 100);
  EXPECT_THAT(admission.Admit(51), Fails(Reason::kLimitExceeded, "whole scratch budget"));
  EXPECT_THAT(admission.Admit(~0ULL), Fails(Reason::kLimitExceeded, "whole scratch budget"));
  Admission::Ticket first = Must(admission.Admit(30));
  EXPECT_THAT(admission.Admit(21), Fails(Reason::kBusy, "other jobs leave 40 B"));
  {
    const Admission::Ticket second = Must(admission.Admit(10));
    EXPECT_THAT(admission.Admit(1), Fails(Reason::kBusy, "2 jobs"));
    EXPECT_THAT(first.RaiseAllowance(51), Fails(Reason::kBusy, ""));
    EXPECT_EQ(first.RaiseAllowance(50), absl::OkStatus());
  }
  EXPECT_THAT(first.RaiseAllowance(71), Fails(Reason::kLimitExceeded, ""));
  EXPECT_EQ(first.RaiseAllowance(70), absl::OkStatus());
  EXPECT_EQ(admission.load().reserved_bytes, 100);
}

TEST(Admission, DrainsUntilTheLastTicketIsBack) {
  Admission admission(2, 100);
  Admission::Ticket ticket = Must(admission.Admit(1));
  admission.Close();
  EXPECT_THAT(admission.Admit(1), Fails(Reason::kDraining, ""));
  EXPECT_FALSE(admission.WaitUntilEmpty(Clock::now(), {}));
  const std::jthread job([ticket = std::move(ticket)] {});
  EXPECT_TRUE(admission.WaitUntilEmpty(Clock::now() + std::chrono::hours(1), {}));
}

TEST(Admission, ThreadsNeverHoldMoreThanTheBudget) {
  Admission admission(4, 1000);
  std::atomic<uint64_t> held = 0;
  std::atomic<int> admitted = 0;
  std::vector<std::jthread> threads(8);
  for (unsigned seed = 0; std::jthread& thread : threads) {
    thread = std::jthread([&, random = std::mt19937(++seed)]() mutable {
      for (int i = 0; i < 500; ++i) {
        const uint64_t input = random() % 300;
        auto ticket = admission.Admit(input);
        if (!ticket.ok()) continue;
        ++admitted;
        ticket->RaiseAllowance(random() % 800).IgnoreError();
        EXPECT_LE(held += input + ticket->allowance(), 1000);
        std::this_thread::yield();
        held -= input + ticket->allowance();
      }
    });
  }
  threads.clear();
  EXPECT_GT(admitted, 0);
  EXPECT_EQ(admission.load().jobs, 0);
  EXPECT_EQ(admission.load().reserved_bytes, 0);
}

}  // namespace
}  // namespace onnxmill
