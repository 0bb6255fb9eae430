#include "server/listener.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "onnxmill/v1/service.grpc.pb.h"
#include "protocol/transport.h"

namespace onnxmill {
namespace {

// Probes come from the kubelet alone.
constexpr Bounds kProbeBounds = {.connections = 64, .threads = 64, .idle_seconds = 10};

void Bound(grpc::ServerBuilder& builder, const Bounds& bounds) {
  constexpr int kHandshakeMs = 10'000;
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, bounds.connections);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(bounds.threads));
  if (bounds.idle_seconds == 0) return;
  const int idle_ms = static_cast<int>(std::clamp(1000 * bounds.idle_seconds, 1e3, 1e9));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, idle_ms);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, std::min(idle_ms, kHandshakeMs));
}

absl::StatusOr<Listener> Start(grpc::ServerBuilder& builder, std::string_view flag,
                               const std::string& address,
                               std::shared_ptr<grpc::ServerCredentials> credentials,
                               const Bounds& bounds) {
  Bound(builder, bounds);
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

absl::StatusOr<Listener> ListenForJobs(const std::string& address,
                                       std::shared_ptr<grpc::ServerCredentials> credentials,
                                       const Bounds& bounds, grpc::Service& service) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  for (const auto& [name, value] : kConnectionSettings) builder.AddChannelArgument(name, value);
  builder.RegisterService(&service);
  ABSL_ASSIGN_OR_RETURN(Listener listener,
                        Start(builder, "--listen", address, std::move(credentials), bounds));
  listener.server->GetHealthCheckService()->SetServingStatus(
      v1::ConversionService::service_full_name(), true);
  return listener;
}

absl::StatusOr<Listener> ListenForProbes(const std::string& address) {
  grpc::ServerBuilder builder;
  ABSL_ASSIGN_OR_RETURN(Listener listener, Start(builder, "--health-listen", address,
                                                 grpc::InsecureServerCredentials(), kProbeBounds));
  listener.server->GetHealthCheckService()->SetServingStatus("liveness", true);
  listener.server->GetHealthCheckService()->SetServingStatus("", false);
  return listener;
}

std::string WithPort(const std::string& address, int port) {
  if (!address.ends_with(":0")) return address;
  return absl::StrCat(address.substr(0, address.size() - 1), port);
}

}  // namespace onnxmill
