#include "client/cli/connection.h"

#include <cstdlib>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/duration.h"
#include "base/text.h"
#include "client/cli/local_converter.h"
#include "client/cli/terminal.h"

namespace onnxmill::cli {

std::function<void(const absl::Status&, std::chrono::milliseconds)> WarnOfRetries() {
  return [shown = std::optional<Clock::time_point>()](const absl::Status& error,
                                                      std::chrono::milliseconds /*delay*/) mutable {
    if (shown && SecondsSince(*shown) < 10) return;
    shown = Clock::now();
    PrintWarning(
        absl::StrCat("trying again: ", error.message().substr(0, error.message().find('\n'))));
  };
}

Connection ConnectTo(const ConnectionFlags& settings) {
  if (settings.server.address.empty()) {
    return std::make_unique<LocalConverter>(settings.threads, settings.runtime,
                                            settings.checkpoint);
  }
  return std::make_unique<client::Client>(settings.server);
}

absl::StatusOr<Connection> Connect(const ConnectionFlags& flags) {
  client::ClientOptions options = flags.server;
  absl::StripAsciiWhitespace(&options.address);
  if (options.address.empty()) {
    return ConnectTo(
        {.threads = flags.threads, .runtime = flags.runtime, .checkpoint = flags.checkpoint});
  }
  if (!flags.runtime.empty()) {
    return Error(Reason::kBadUsage,
                 "--runtime is for a local job, and a server runs its own.\nDrop --server, or "
                 "start the server with --runtime.");
  }
  if (absl::StartsWithIgnoreCase(options.address, "http://") ||
      absl::StartsWithIgnoreCase(options.address, "https://") ||
      !absl::StrContains(options.address, ':')) {
    return Error(Reason::kBadUsage, "--server takes HOST:PORT, such as localhost:50051, not ",
                 Quote(options.address), ".");
  }
  // Not a flag, because other users can see a command line.
  if (const char* token = std::getenv("ONNXMILL_TOKEN")) options.token = token;
  options.on_retry = WarnOfRetries();
  return ConnectTo({.server = std::move(options)});
}

}  // namespace onnxmill::cli
