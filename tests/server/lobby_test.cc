#include "server/lobby.h"

#include <latch>
#include <thread>

#include "tests/support/status.h"

namespace onnxmill {
namespace {

// What a newcomer and the one who has the only seat get.
std::pair<absl::Status, absl::Status> Meet(Clock::duration grace) {
  Lobby lobby(1, grace);
  std::latch seated(1);
  std::stop_source leave;
  absl::Status first;
  std::jthread guest([&] {
    const auto wait = [&] {
      seated.count_down();
      Sleep(std::chrono::hours(1), leave.get_token());
      return absl::OkStatus();
    };
    first = lobby.Seat(wait, [&](const absl::Status&) { leave.request_stop(); });
  });
  seated.wait();
  const absl::Status second = lobby.Seat(absl::OkStatus, [](const absl::Status&) { FAIL(); });
  leave.request_stop();
  guest.join();
  return {second, first};
}

TEST(Lobby, OnlyAfterItsGraceDoesACallLoseItsSeat) {
  using ::testing::Pair;
  EXPECT_THAT(Meet(std::chrono::hours(1)), Pair(Fails(Reason::kBusy, ""), absl::OkStatus()));
  EXPECT_THAT(Meet({}), Pair(absl::OkStatus(), Fails(Reason::kBusy, "")));
}

}  // namespace
}  // namespace onnxmill
