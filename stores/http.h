// Requests that block, over the common runtime's connections. Threads may share all of this.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "aws/crt/http/HttpRequestResponse.h"
#include "aws/crt/io/TlsOptions.h"
#include "base/size.h"
#include "stores/settings.h"
#include "stores/url.h"

struct aws_http_connection_manager;

namespace onnxmill::stores {

using Message = std::shared_ptr<Aws::Crt::Http::HttpRequest>;

struct Request {
  std::string method = "GET";
  std::string address;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string_view body;
  // A header that goes to the origin of `address`, and to no other.
  std::string authorization;
  // A request that is signed follows no redirect.
  std::function<absl::Status(const Message&)> sign;
  // The answer's body is cut off there.
  uint64_t most_bytes = 64 * kMiB;
  // It commits or clears up, so neither a stop request nor the deadline ends it.
  bool is_final = false;
};

struct Response {
  int status = 0;                                           // 0 if there was no answer.
  std::map<std::string, std::string, std::less<>> headers;  // Names are in lower case.
  std::string body;
  std::string address;  // That answered, after any redirects.
  int error = 0;        // The runtime's, if the connection failed before the body's end.

  bool is_success() const { return status / 100 == 2; }
  std::string header(std::string_view name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? found->second : "";
  }
};

class Http {
 public:
  // It trusts the authorities in the file that `trust` names, or else those of the system.
  Http(const Settings& settings, std::string trust)
      : settings_(settings), trust_(std::move(trust)) {}
  ~Http();

  const Settings& settings() const { return settings_; }

  // One try, which follows redirects. A refusal or a lost connection is a response too.
  absl::StatusOr<Response> Try(const Request& request);
  // Tries again for as long as that may help. `url` is what messages call the file.
  absl::StatusOr<Response> Send(const Request& request, std::string_view url);

  absl::StatusOr<const Aws::Crt::Io::TlsContext*> Tls();

 private:
  absl::StatusOr<aws_http_connection_manager*> ConnectionsTo(const WebAddress& address);
  absl::StatusOr<Response> Exchange(const Request& request, const WebAddress& address,
                                    bool is_authorized);

  const Settings& settings_;
  const std::string trust_;
  std::recursive_mutex mutex_;
  Aws::Crt::Io::TlsContext tls_;
  std::map<std::string, aws_http_connection_manager*> managers_;  // By origin.
};

}  // namespace onnxmill::stores
