#include "server/admission.h"

#include <atomic>
#include <map>
#include <random>
#include <thread>

#include "tests/support/status.h"

namespace onnxmill {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

TEST(Admission, TellsBusyFromNever) {
  Admission admission({2, 100});
  EXPECT_THAT(admission.Admit({51}), Fails(Reason::kLimitExceeded, "whole scratch budget"));
  EXPECT_THAT(admission.Admit({~0ULL}), Fails(Reason::kLimitExceeded, "whole scratch budget"));
  Admission::Ticket first = Must(admission.Admit({30}));
  EXPECT_THAT(admission.Admit({.input = 21, .key = 1}),
              Fails(Reason::kBusy, "other jobs leave 40 B"));
  {
    const Admission::Ticket second = Must(admission.Admit({10}));
    EXPECT_THAT(admission.Admit({.input = 1, .key = 2}), Fails(Reason::kBusy, "2 jobs"));
    EXPECT_THAT(first.RaiseAllowance(51), Fails(Reason::kBusy, ""));
    EXPECT_EQ(first.RaiseAllowance(50), absl::OkStatus());
  }
  EXPECT_THAT(first.RaiseAllowance(71), Fails(Reason::kLimitExceeded, ""));
  EXPECT_EQ(first.RaiseAllowance(70), absl::OkStatus());
  EXPECT_EQ(admission.load().reserved_bytes, 100);
}

TEST(Admission, DrainsUntilTheLastTicketIsBack) {
  Admission admission({2, 100});
  Admission::Ticket ticket = Must(admission.Admit({1}));
  admission.Close();
  EXPECT_THAT(admission.Admit({1}), Fails(Reason::kDraining, ""));
  EXPECT_FALSE(admission.WaitUntilEmpty(Clock::now(), {}));
  const std::jthread job([ticket = std::move(ticket)] {});
  EXPECT_TRUE(admission.WaitUntilEmpty(Clock::now() + std::chrono::hours(1), {}));
}

TEST(Admission, ThreadsNeverHoldMoreThanTheBudget) {
  Admission admission({4, 1000});
  std::atomic<uint64_t> held = 0;
  std::atomic<int> admitted = 0;
  std::vector<std::jthread> threads(8);
  for (unsigned seed = 0; std::jthread& thread : threads) {
    thread = std::jthread([&, random = std::mt19937(++seed)]() mutable {
      for (int i = 0; i < 500; ++i) {
        const uint64_t input = random() % 300;
        auto ticket = admission.Admit({input});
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

class AdmissionLine : public ::testing::Test {
 protected:
  void Start(Admission::Capacity capacity) {
    admission_.emplace(capacity, [this] { return now_; });
  }
  // Whether the job gets in. It then stays until End.
  bool Try(uint64_t key, uint64_t input, const std::string& client = "", bool is_quick = false) {
    now_ += 1ms;
    auto ticket =
        admission_->Admit({.input = input, .key = key, .client = client, .is_quick = is_quick});
    return ticket.ok() && tickets_.emplace(key, *std::move(ticket)).second;
  }
  void End(uint64_t key) { tickets_.erase(key); }

  Clock::time_point now_;
  std::optional<Admission> admission_;
  std::map<uint64_t, Admission::Ticket> tickets_;
};

TEST_F(AdmissionLine, OthersPassALargeJobOnlyIfTheyFitBesideIt) {
  Start({10, 100});
  ASSERT_TRUE(Try(1, 10));
  EXPECT_FALSE(Try(2, 45));
  EXPECT_TRUE(Try(3, 10)) << "nothing is held for a job that has not come back";
  EXPECT_FALSE(Try(2, 45));
  EXPECT_FALSE(Try(4, 6));
  EXPECT_TRUE(Try(5, 5));
  EXPECT_FALSE(Try(6, 1));
  EXPECT_EQ(admission_->load().refused, 3);
  End(1);
  End(3);
  EXPECT_TRUE(Try(2, 45));
}

TEST_F(AdmissionLine, NothingIsHeldForLong) {
  Start({10, 100});
  ASSERT_TRUE(Try(1, 10));
  int seconds = 0;
  for (; !Try(2, 45) && (seconds == 0 || !Try(3, 10)); ++seconds) now_ += 1s;
  EXPECT_EQ(seconds, 61) << "the large job's turn ends";
  ASSERT_FALSE(Try(2, 45) || Try(4, 10));
  now_ += 5s;
  EXPECT_TRUE(Try(5, 10)) << "the large job stayed away";
  EXPECT_EQ(admission_->load().refused, 0);
}

TEST_F(AdmissionLine, TheNextPlaceGoesToTheClientThatHasFewest) {
  Start({2, 100});
  ASSERT_TRUE(Try(1, 1, "a") && Try(2, 1, "a"));
  for (int i = 0; i < 2; ++i) ASSERT_FALSE(Try(3, 1, "a") || Try(4, 1, "b"));
  End(1);
  EXPECT_FALSE(Try(3, 1, "a"));
  EXPECT_TRUE(Try(4, 1, "b"));
}

TEST_F(AdmissionLine, AJobThatHadToGrowComesBackAtThatSizeAndThenAtTwice) {
  Start({10, 100});
  ASSERT_TRUE(Try(1, 40) && Try(2, 1));
  EXPECT_THAT(tickets_.at(2).RaiseAllowance(20), Fails(Reason::kBusy, "needs 21 B"));
  End(2);
  EXPECT_FALSE(Try(2, 1));
  End(1);
  ASSERT_TRUE(Try(2, 1) && Try(3, 39));
  EXPECT_EQ(tickets_.at(2).allowance(), 20);
  EXPECT_THAT(tickets_.at(2).RaiseAllowance(25), Fails(Reason::kBusy, ""));
  EXPECT_EQ(tickets_.at(2).next_try(), 50);
}

TEST_F(AdmissionLine, SoManySlowTransfersTakeNoPlace) {
  Start({.places = 1, .budget_bytes = 100, .slow_transfers = 1});
  ASSERT_TRUE(Try(1, 1));
  for (int i = 0; i < 5; ++i, now_ += 500ms) tickets_.at(1).NoteTransfer(kMiB);
  EXPECT_FALSE(Try(2, 1));
  for (int i = 0; i < 5; ++i, now_ += 500ms) tickets_.at(1).NoteTransfer(kKiB);
  ASSERT_TRUE(Try(2, 1));
  tickets_.at(2).NoteTransfer(0);
  now_ += 2s;
  EXPECT_EQ(admission_->load().slow_transfers, 2);
  EXPECT_FALSE(Try(3, 1));
}

TEST_F(AdmissionLine, OneQuickJobHasAPlaceOfItsOwn) {
  Start({1, 100});
  ASSERT_TRUE(Try(1, 1));
  EXPECT_TRUE(Try(2, 1, "", true));
  EXPECT_FALSE(Try(3, 1, "", true));
  End(1);
  EXPECT_TRUE(Try(4, 1));
}

TEST_F(AdmissionLine, EveryJobGetsInHoweverManySmallOnesArrive) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    tickets_.clear();
    Start({4, 1000});
    struct Client {
      uint64_t input;
      int ticks_left = 0;
      int waited = 0;
    };
    std::vector<Client> clients = {{450}, {500}};
    for (int i = 0; i < 8; ++i) clients.push_back({1 + (random() % 100)});
    for (int tick = 0; tick < 500; ++tick, now_ += 250ms) {
      for (uint64_t key = 0; key < clients.size(); ++key) {
        Client& it = clients[key];
        if (--it.ticks_left > 0) continue;
        End(key);
        it.waited = Try(key, it.input) ? 0 : it.waited + 1;
        if (it.waited == 0) it.ticks_left = 1 + static_cast<int>(random() % 4);
        ASSERT_LT(it.waited, 5 * std::ssize(clients)) << "seed " << seed;
        ASSERT_LE(admission_->load().reserved_bytes, 1000);
      }
    }
  }
}

TEST_F(AdmissionLine, ASlowUploadGivesUpTheQuickPlace) {
  Start({.places = 1, .budget_bytes = 100, .slow_transfers = 4});
  ASSERT_TRUE(Try(1, 1) && Try(2, 1, "", true));
  tickets_.at(2).NoteTransfer(0);
  now_ += 2s;
  EXPECT_TRUE(Try(4, 1, "", true));
  EXPECT_FALSE(Try(5, 1, "", true));
}

TEST_F(AdmissionLine, AJobThatNeedsAFreeWorkerJoinsNoQueueAndNoLine) {
  Start({.places = 10, .budget_bytes = 100, .workers = 1});
  Demand choosy = {.input = 1, .key = 9, .needs_a_free_worker = true};
  Must(admission_->Admit(choosy));
  ASSERT_TRUE(Try(1, 1));
  EXPECT_THAT(admission_->Admit(choosy), Fails(Reason::kNoFreeWorker, ""));
  EXPECT_EQ(admission_->load().refused, 0);
  choosy.is_quick = true;
  Must(admission_->Admit(choosy));
  ASSERT_TRUE(Try(2, 1, "", true));
  EXPECT_THAT(admission_->Admit(choosy), Fails(Reason::kNoFreeWorker, ""));
}

}  // namespace
}  // namespace onnxmill
