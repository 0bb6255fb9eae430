#include "worker/handle/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/size.h"

namespace onnxmill {
namespace {

// Each message follows its length.
using Length = uint32_t;

absl::Status Closed() { return Error(Reason::kWorkerCrashed, "the worker's channel is closed."); }

bool Poll(const Descriptor& socket, int16_t events, std::chrono::milliseconds timeout) {
  pollfd request = {.fd = socket.get(), .events = events};
  return TEMP_FAILURE_RETRY(poll(&request, 1, static_cast<int>(timeout.count()))) > 0;
}

}  // namespace

absl::Status Channel::Send(const google::protobuf::MessageLite& message) const {
  const auto length = static_cast<Length>(message.ByteSizeLong());
  const std::string bytes =
      absl::StrCat(std::string_view(reinterpret_cast<const char*>(&length), sizeof(length)),
                   message.SerializeAsString());
  for (std::string_view left = bytes; !left.empty();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(send(socket_.get(), left.data(), left.size(), MSG_NOSIGNAL));
    if (count < 0) return Closed();
    left.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Channel::Receive(google::protobuf::MessageLite& message,
                                      std::chrono::milliseconds timeout) {
  while (true) {
    if (received_.size() >= sizeof(Length)) {
      Length length = 0;
      std::memcpy(&length, received_.data(), sizeof(length));
      if (received_.size() - sizeof(length) >= length) {
        if (!message.ParseFromString(std::string_view(received_).substr(sizeof(length), length))) {
          return Closed();
        }
        received_.erase(0, sizeof(length) + length);
        return true;
      }
    }
    if (!Poll(socket_, POLLIN, timeout)) return false;
    std::array<char, 16 * kKiB> buffer{};
    const ssize_t count = TEMP_FAILURE_RETRY(recv(socket_.get(), buffer.data(), buffer.size(), 0));
    if (count <= 0) return Closed();
    received_.append(buffer.data(), count);
  }
}

bool Channel::WaitForClose(std::chrono::milliseconds timeout) const {
  return Poll(socket_, POLLRDHUP, timeout);
}

}  // namespace onnxmill
