#pragma once

#include <chrono>
#include <string>
#include <utility>

#include "base/error.h"
#include "files/file.h"
#include "google/protobuf/message_lite.h"

namespace onnxmill {

// The descriptor at which a worker finds its end of the channel. Not stdout: libonnx prints there.
inline constexpr int kWorkerChannelFd = 3;

// Messages over a socket, between a worker and its parent. One thread may send while another
// receives. Every error means that the other side is gone or broken.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  absl::Status Send(const google::protobuf::MessageLite& message) const;

  // Whether a message arrived within `timeout`. A negative one means no limit.
  absl::StatusOr<bool> Receive(google::protobuf::MessageLite& message,
                               std::chrono::milliseconds timeout);

  // Whether the other side closes its end within `timeout`.
  bool WaitForClose(std::chrono::milliseconds timeout) const;

  static constexpr std::chrono::milliseconds kForever{-1};

 private:
  Descriptor socket_;
  std::string received_;
};

}  // namespace onnxmill
