#include "client/rpc.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "files/file.h"
#include "grpcpp/create_channel.h"
#include "protocol/access.h"
#include "protocol/certificates.h"
#include "protocol/transport.h"

namespace onnxmill::client {
namespace {

bool UsesTls(const ClientOptions& options) { return options.tls != TlsOptions(); }

// Empty to leave it to gRPC, which knows its own variable and the system's files.
std::filesystem::path AuthoritiesFor(const TlsOptions& tls) {
  const char* usual = std::getenv("SSL_CERT_FILE");
  const bool applies = tls.ca.empty() && usual != nullptr && StampOf(usual).ok() &&
                       std::getenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH") == nullptr;
  return applies ? usual : tls.ca;
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const ClientOptions& options) {
  if (!UsesTls(options)) return grpc::InsecureChannelCredentials();
  const TlsOptions& tls = options.tls;
  grpc::SslCredentialsOptions pem;
  if (const std::filesystem::path file = AuthoritiesFor(tls); !file.empty()) {
    ABSL_ASSIGN_OR_RETURN(pem.pem_root_certs, ReadCertificates(file));
  }
  if (tls.certificate.empty() != tls.key.empty()) {
    return Error(Reason::kBadUsage, "`tls_cert` and `tls_key` go together.");
  }
  if (!tls.key.empty()) {
    ABSL_ASSIGN_OR_RETURN(KeyPair pair, ReadKeyPair(tls.certificate, tls.key));
    pem.pem_cert_chain = std::move(pair.certificates);
    pem.pem_private_key = std::move(pair.key);
  }
  return grpc::SslCredentials(pem);
}

grpc::ChannelArguments Arguments(const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : kConnectionSettings) arguments.SetInt(name, value);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Otherwise each retry would go to the first address of a name.
  arguments.SetServiceConfigJSON(
      R"({"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]})");
  // gRPC's own retries cannot replay an upload.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Despite its name, this is how long to wait for a connection. The default is 20 s.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  // Otherwise http_proxy would carry a plaintext token off the machine.
  if (IsLoopback(options.address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!options.tls.server_name.empty()) arguments.SetSslTargetNameOverride(options.tls.server_name);
  return arguments;
}

// Empty if there is none.
absl::StatusOr<std::string> TokenOf(const ClientOptions& options) {
  if (options.token.empty() && options.token_file.empty()) return "";
  if (!UsesTls(options) && !IsLoopback(options.address) && !options.allow_plaintext_token) {
    return Error(Reason::kBadUsage, "the token would go to ", Quote(options.address),
                 " in plaintext.\nGive `tls`, or `allow_plaintext_token` if something else "
                 "encrypts the connection.");
  }
  std::string text = options.token;
  std::string source = "the token";
  if (!options.token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(text, ReadSecretFile(options.token_file));
    source = Quote(options.token_file.native());
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<std::string> tokens, ParseTokens(text, source));
  return std::move(tokens.front());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Rpc>> Rpc::Open(const ClientOptions& options,
                                               const std::stop_token& stop,
                                               std::optional<Clock::time_point> deadline) {
  ABSL_ASSIGN_OR_RETURN(const std::string token, TokenOf(options));
  ABSL_ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
  auto rpc = std::make_unique<Rpc>(
      options, grpc::CreateCustomChannel(options.address, credentials, Arguments(options)), stop);
  if (!token.empty()) {
    rpc->context_.AddMetadata(kAuthorizationHeader, absl::StrCat(kBearerPrefix, token));
  }
  // OpenTelemetry's variable. gRPC would fail a call whose header is not plain text.
  if (const char* trace = std::getenv("TRACEPARENT");
      trace != nullptr && std::ranges::all_of(std::string_view(trace), absl::ascii_isgraph)) {
    rpc->context_.AddMetadata(kTraceHeader, Shorten(trace, 128));
  }
  if (deadline) {
    rpc->context_.set_deadline(std::chrono::system_clock::now() + (*deadline - Clock::now()));
  }
  return rpc;
}

Rpc::Rpc(const ClientOptions& options, const std::shared_ptr<grpc::Channel>& channel,
         std::stop_token stop)
    : options_(options),
      stub_(v1::ConversionService::NewStub(channel)),
      stop_(std::move(stop)),
      on_stop_(stop_, [this] { context_.TryCancel(); }) {}

void Rpc::NoteJobId(std::string_view id) {
  if (!id.empty()) job_id_ = Shorten(Printable(id), 64);
}

absl::Status Rpc::WithJobId(absl::Status status) const {
  if (!job_id_.empty()) status.SetPayload(kJobIdPayload, absl::Cord(job_id_));
  return status;
}

std::string Rpc::Trailer(const char* name) const {
  const auto& trailers = context_.GetServerTrailingMetadata();
  const auto found = trailers.find(name);
  return found == trailers.end() ? "" : std::string(found->second.data(), found->second.size());
}

absl::Status Rpc::Outcome(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  NoteJobId(Trailer(kJobIdTrailer));
  if (stop_.stop_requested()) return Cancelled();
  if (int64_t hint = 0; absl::SimpleAtoi(Trailer(kRetryTrailer), &hint)) {
    retry_hint_ = std::chrono::milliseconds(hint);
  }
  if (!absl::SimpleAtoi(Trailer(kScratchTrailer), &scratch_bytes_)) scratch_bytes_ = 0;
  const std::string reason = Trailer(kReasonTrailer);
  if (reason.empty()) return TransportError(status);
  return ErrorFromPeer(static_cast<absl::StatusCode>(status.error_code()), reason,
                       status.error_message());
}

absl::Status Rpc::TransportError(const grpc::Status& status) const {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const std::string cause = status.error_message();
  if (code == absl::StatusCode::kDeadlineExceeded) return TimedOut();
  // A proxy that loses its server resets the stream, which gRPC calls INTERNAL.
  const bool is_lost = code == absl::StatusCode::kUnavailable ||
                       code == absl::StatusCode::kCancelled ||
                       absl::StrContains(cause, "RST_STREAM");
  if (is_lost && !job_id_.empty()) {
    return Error(Reason::kUnreachable, "the call to ", Quote(options_.address),
                 " broke off: ", cause,
                 "\nThe server stopped, or gave up on a connection that was too slow.");
  }
  if (is_lost || code == absl::StatusCode::kUnimplemented) {
    return Error(Reason::kUnreachable, "no onnxmill server answers at ", Quote(options_.address),
                 ": ", cause, "\nCheck the address, that onnxmill-server is running there, and ",
                 UsesTls(options_)
                     ? "the certificates: `tls_ca`, and `tls_cert` if it asks for one."
                     : "whether it needs `tls`.");
  }
  return ErrorFromPeer(code, "", cause);
}

}  // namespace onnxmill::client
