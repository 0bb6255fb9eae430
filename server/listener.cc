#include "server/listener.h"

#include <utility>

#include "base/text.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "onnxmill/v1/service.grpc.pb.h"
#include "proto/certificates.h"
#include "proto/transport.h"

namespace onnxmill {
namespace {

namespace tls = grpc::experimental;

constexpr unsigned kCertificateReloadSeconds = 1;

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const TlsFiles& files) {
  if (files.certificate.empty() && files.key.empty() && files.client_ca.empty()) {
    return grpc::InsecureServerCredentials();
  }
  // gRPC would start without them, and fail every handshake.
  ABSL_RETURN_IF_ERROR(ReadKeyPair(files.certificate, files.key).status());
  if (!files.client_ca.empty()) ABSL_RETURN_IF_ERROR(ReadCertificates(files.client_ca).status());

  const auto watcher = std::make_shared<tls::FileWatcherCertificateProvider>(
      files.key, files.certificate, files.client_ca, kCertificateReloadSeconds);
  ABSL_ASSIGN_OR_RETURN(auto options, tls::TlsServerCredentialsOptions::Create(watcher));
  if (!files.client_ca.empty()) {
    options.set_root_certificate_provider(watcher);
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

absl::StatusOr<Listener> Start(grpc::ServerBuilder& builder, std::string_view flag,
                               const std::string& address,
                               std::shared_ptr<grpc::ServerCredentials> credentials) {
  grpc::EnableDefaultHealthCheckService(true);
  int port = 0;
  builder.AddListeningPort(address, std::move(credentials), &port);
  // Otherwise a second server on the port would silently take half the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return Error(Reason::kBadUsage, "cannot listen on ", Quote(address), ".\nGive ", flag,
                 " a HOST:PORT of this machine that is not in use.");
  }
  return Listener{std::move(server), WithPort(address, port)};
}

}  // namespace

absl::StatusOr<Listener> ListenForJobs(const Settings& settings, grpc::Service& service) {
  ABSL_ASSIGN_OR_RETURN(auto credentials, Credentials(settings.tls));
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  for (const auto& [name, value] : kConnectionSettings) builder.AddChannelArgument(name, value);
  builder.RegisterService(&service);
  ABSL_ASSIGN_OR_RETURN(Listener listener,
                        Start(builder, "--listen", settings.listen, std::move(credentials)));
  listener.server->GetHealthCheckService()->SetServingStatus(
      v1::ConversionService::service_full_name(), true);
  return listener;
}

absl::StatusOr<Listener> ListenForProbes(const std::string& address) {
  grpc::ServerBuilder builder;
  ABSL_ASSIGN_OR_RETURN(Listener listener, Start(builder, "--health-listen", address,
                                                 grpc::InsecureServerCredentials()));
  listener.server->GetHealthCheckService()->SetServingStatus("liveness", true);
  listener.server->GetHealthCheckService()->SetServingStatus("", false);
  return listener;
}

std::string WithPort(const std::string& address, int port) {
  if (!address.ends_with(":0")) return address;
  return absl::StrCat(address.substr(0, address.size() - 1), port);
}

}  // namespace onnxmill
