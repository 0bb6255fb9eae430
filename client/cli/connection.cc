#include "client/cli/connection.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "client/cli/local_converter.h"

namespace onnxmill::cli {

absl::StatusOr<std::unique_ptr<client::Converter>> Connect(const ConnectionFlags& flags) {
  client::ClientOptions options = flags.server;
  absl::StripAsciiWhitespace(&options.address);
  if (options.address.empty()) return std::make_unique<LocalConverter>(flags.threads);
  if (absl::StartsWithIgnoreCase(options.address, "http://") ||
      absl::StartsWithIgnoreCase(options.address, "https://") ||
      !absl::StrContains(options.address, ':')) {
    return Error(Reason::kBadUsage, "--server takes HOST:PORT, such as localhost:50051, not ",
                 Quote(options.address), ".");
  }
  return std::make_unique<client::Client>(std::move(options));
}

}  // namespace onnxmill::cli
