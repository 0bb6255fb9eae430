#include "stores/http.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/synchronization/notification.h"
#include "aws/http/connection.h"
#include "aws/http/connection_manager.h"
#include "aws/http/proxy.h"
#include "aws/http/request_response.h"
#include "aws/io/socket.h"
#include "aws/io/stream.h"
#include "aws/io/tls_channel_handler.h"
#include "base/text.h"
#include "base/version.h"
#include "stores/crt.h"
#include "stores/tries.h"

namespace onnxmill::stores {
namespace {

constexpr int kMostRedirects = 10;
constexpr size_t kMostConnections = 32;
constexpr uint32_t kConnectMilliseconds = 10'000;
constexpr uint32_t kMostSilentSeconds = 60;
constexpr absl::Duration kAwakeEvery = absl::Milliseconds(50);
constexpr size_t kMostHeaders = 1000;
// Of the body of a refusal.
constexpr uint64_t kMostRefusalBytes = 64 * kKiB;

// One request on one connection. The runtime's threads fill it in.
struct Call {
  aws_http_connection_manager* manager;
  uint64_t most_bytes;
  Response response;
  bool is_cut_off = false;
  absl::Notification is_over;

  aws_http_connection* connection = nullptr;
  absl::Notification is_connected;

  ~Call() {
    if (connection != nullptr) aws_http_connection_manager_release_connection(manager, connection);
  }
};

// After a handshake has failed, the TLS library holds its connection for 10 to 30 seconds, against
// timing attacks. Those who wait for one learn of it here, and give up.
std::atomic<int> failed_handshakes = 0;

void OnHandshake(aws_channel_handler* /*handler*/, aws_channel_slot* /*slot*/, int error,
                 void* /*user*/) {
  if (error != 0) ++failed_handshakes;
}

// The caller may have left by now, so it has a share of its own.
void OnConnection(aws_http_connection* connection, int error, void* share) {
  const std::unique_ptr<std::shared_ptr<Call>> call(static_cast<std::shared_ptr<Call>*>(share));
  (*call)->connection = connection;
  (*call)->response.error = error;
  (*call)->is_connected.Notify();
}

int OnHeaders(aws_http_stream* stream, aws_http_header_block block, const aws_http_header* headers,
              size_t count, void* call) {
  Response& response = static_cast<Call*>(call)->response;
  if (block != AWS_HTTP_HEADER_BLOCK_MAIN) return AWS_OP_SUCCESS;
  for (const aws_http_header& it : std::span(headers, count)) {
    response.headers[absl::AsciiStrToLower(TextOf(it.name))] = TextOf(it.value);
  }
  if (response.headers.size() > kMostHeaders) return aws_raise_error(AWS_ERROR_HTTP_PROTOCOL_ERROR);
  return aws_http_stream_get_incoming_response_status(stream, &response.status);
}

int OnBody(aws_http_stream* /*stream*/, const aws_byte_cursor* data, void* user) {
  Call& call = *static_cast<Call*>(user);
  std::string& body = call.response.body;
  const uint64_t most = call.response.is_success() ? call.most_bytes : kMostRefusalBytes;
  if (uint64_t size = 0;
      body.empty() && absl::SimpleAtoi(call.response.header("content-length"), &size)) {
    body.reserve(std::min(size, most));
  }
  call.is_cut_off = data->len > most - body.size();
  body += TextOf(*data).substr(0, most - body.size());
  return call.is_cut_off ? aws_raise_error(AWS_ERROR_SHORT_BUFFER) : AWS_OP_SUCCESS;
}

void OnComplete(aws_http_stream* stream, int error, void* user) {
  Call& call = *static_cast<Call*>(user);
  aws_http_stream_get_incoming_response_status(stream, &call.response.status);
  call.response.status = std::max(call.response.status, 0);
  call.response.error = call.is_cut_off ? 0 : error;
}

void OnStreamGone(void* call) { static_cast<Call*>(call)->is_over.Notify(); }

Message MessageFor(const Request& request, const WebAddress& address, bool is_authorized) {
  auto message = std::make_shared<Aws::Crt::Http::HttpRequest>(Allocator());
  message->SetMethod(Cursor(request.method));
  message->SetPath(Cursor(address.target));
  const auto add = [&](std::string_view name, std::string_view value) {
    message->AddHeader({Cursor(name), Cursor(value)});
  };
  add("Host", address.authority);
  add("User-Agent", absl::StrCat("onnxmill/", Version()));
  for (const auto& [name, value] : request.headers) add(name, value);
  if (is_authorized && !request.authorization.empty()) add("Authorization", request.authorization);
  if (request.method == "PUT" || request.method == "POST") {
    add("Content-Length", absl::StrCat(request.body.size()));
    const aws_byte_cursor body = Cursor(request.body);
    aws_input_stream* stream = aws_input_stream_new_from_cursor(Allocator(), &body);
    aws_http_message_set_body_stream(message->GetUnderlyingMessage(), stream);
    aws_input_stream_release(stream);
  }
  return message;
}

}  // namespace

Http::~Http() {
  for (const auto& [origin, manager] : managers_) aws_http_connection_manager_release(manager);
}

absl::StatusOr<const Aws::Crt::Io::TlsContext*> Http::Tls() {
  const std::scoped_lock lock(mutex_);
  if (tls_) return &tls_;
  auto options = Aws::Crt::Io::TlsContextOptions::InitDefaultClient(Allocator());
  if (trust_.empty() || options.OverrideDefaultTrustStore(nullptr, trust_.c_str())) {
    tls_ = Aws::Crt::Io::TlsContext(options, Aws::Crt::Io::TlsMode::CLIENT, Allocator());
  }
  if (tls_) return &tls_;
  return Error(Reason::kBadUsage, trust_.empty() ? "the system" : Quote(trust_),
               " has no certificates of authorities to trust.\nName a PEM file of them in "
               "SSL_CERT_FILE or AWS_CA_BUNDLE.");
}

absl::StatusOr<aws_http_connection_manager*> Http::ConnectionsTo(const WebAddress& address) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = managers_.find(address.origin()); found != managers_.end()) {
    return found->second;
  }
  Aws::Crt::Io::TlsConnectionOptions tls;
  if (address.is_secure) {
    ABSL_ASSIGN_OR_RETURN(const Aws::Crt::Io::TlsContext* context, Tls());
    tls = context->NewConnectionOptions();
    aws_byte_cursor name = Cursor(address.host);
    tls.SetServerName(name);
    const_cast<aws_tls_connection_options*>(tls.GetUnderlyingHandle())->on_negotiation_result =
        OnHandshake;
  }
  aws_socket_options socket = {.type = AWS_SOCKET_STREAM, .domain = AWS_SOCKET_IPV4};
  socket.connect_timeout_ms = kConnectMilliseconds;
  socket.tcp_nodelay = AWS_SOCKET_TCP_NODELAY_ON;
  const aws_http_connection_monitoring_options stalls = {1, kMostSilentSeconds};
  const proxy_env_var_settings proxies = {.env_var_type = AWS_HPEV_ENABLE};
  const aws_http_connection_manager_options options = {
      .bootstrap = Bootstrap().GetUnderlyingHandle(),
      .initial_window_size = SIZE_MAX,
      .socket_options = &socket,
      .tls_connection_options = address.is_secure ? tls.GetUnderlyingHandle() : nullptr,
      .monitoring_options = &stalls,
      .host = Cursor(address.host),
      .port = address.port,
      .proxy_ev_settings = &proxies,
      .max_connections = kMostConnections,
      // Stores close an idle connection after about 20 seconds.
      .max_connection_idle_in_milliseconds = 5000};
  aws_http_connection_manager* manager = aws_http_connection_manager_new(Allocator(), &options);
  if (manager != nullptr) return managers_[address.origin()] = manager;
  return Error(Reason::kInternal, "cannot connect to ", Quote(address.authority), ": ",
               aws_error_str(aws_last_error()));
}

absl::StatusOr<Response> Http::Exchange(const Request& request, const WebAddress& address,
                                        bool is_authorized) {
  const auto goes_on = [&] { return request.is_final ? absl::OkStatus() : CheckGoesOn(settings_); };
  ABSL_RETURN_IF_ERROR(goes_on());
  const Message message = MessageFor(request, address, is_authorized);
  if (request.sign) ABSL_RETURN_IF_ERROR(request.sign(message));
  const auto call = std::make_shared<Call>();
  call->most_bytes = request.most_bytes;
  ABSL_ASSIGN_OR_RETURN(call->manager, ConnectionsTo(address));
  const int failed_before = failed_handshakes;
  aws_http_connection_manager_acquire_connection(call->manager, OnConnection,
                                                 new std::shared_ptr<Call>(call));
  while (!call->is_connected.WaitForNotificationWithTimeout(kAwakeEvery)) {
    ABSL_RETURN_IF_ERROR(goes_on());
    if (failed_handshakes != failed_before) {
      return Response{.error = AWS_IO_TLS_ERROR_NEGOTIATION_FAILURE};
    }
  }
  if (call->connection == nullptr) return call->response;

  const aws_http_make_request_options options = {.self_size = sizeof(options),
                                                 .request = message->GetUnderlyingMessage(),
                                                 .user_data = call.get(),
                                                 .on_response_headers = OnHeaders,
                                                 .on_response_body = OnBody,
                                                 .on_complete = OnComplete,
                                                 .on_destroy = OnStreamGone};
  aws_http_stream* stream = aws_http_connection_make_request(call->connection, &options);
  if (stream == nullptr) return Response{.error = aws_last_error()};
  if (aws_http_stream_activate(stream) != AWS_OP_SUCCESS) call->response.error = aws_last_error();
  aws_http_stream_release(stream);
  absl::Status waited;
  while (waited.ok() && !call->is_over.WaitForNotificationWithTimeout(kAwakeEvery)) {
    waited = goes_on();
  }
  if (!waited.ok()) aws_http_connection_close(call->connection);
  // The stream reads the caller's body until then.
  call->is_over.WaitForNotification();
  ABSL_RETURN_IF_ERROR(waited);
  return std::move(call->response);
}

absl::StatusOr<Response> Http::Try(const Request& request) {
  const std::optional<WebAddress> first = ParseWebAddress(request.address);
  if (!first) {
    return Error(
        Reason::kBadPath,
        "an address is not as in https://HOST/PATH.\nCheck the URL and any endpoint in the "
        "environment. It cannot have a password, and a space is %20.");
  }
  WebAddress address = *first;
  for (int redirects = 0;; ++redirects) {
    ABSL_ASSIGN_OR_RETURN(Response response,
                          Exchange(request, address, address.origin() == first->origin()));
    response.address = address.origin() + address.target;
    const std::string location = response.header("location");
    if (response.status / 100 != 3 || location.empty() || request.sign) return response;
    const std::optional<WebAddress> next = ParseWebAddress(ResolveAddress(address, location));
    if (!next || next->is_secure < address.is_secure || redirects == kMostRedirects) {
      return Error(
          Reason::kStoreRefused, Quote(address.authority), " redirects ",
          redirects == kMostRedirects ? "in a circle." : "to no address, or from HTTPS to HTTP.");
    }
    address = *next;
  }
}

absl::StatusOr<Response> Http::Send(const Request& request, std::string_view url) {
  for (Tries tries(settings_, request, url);;) {
    ABSL_ASSIGN_OR_RETURN(Response response, Try(request));
    if (!MayPass(response)) return response;
    ABSL_RETURN_IF_ERROR(tries.WaitAfter(response));
  }
}

}  // namespace onnxmill::stores
