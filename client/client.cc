#include "client/client.h"

#include "client/conversion_files.h"
#include "client/remote_job.h"
#include "client/rpc.h"

namespace onnxmill::client {

absl::StatusOr<v1::Report> Client::Convert(const Conversion& conversion) {
  ABSL_ASSIGN_OR_RETURN(const ConversionFiles files, ConversionFiles::Open(conversion));
  Rpc rpc(options_, conversion.stop, conversion.timeout);
  return RunRemoteJob(conversion, files, rpc);
}

absl::StatusOr<v1::Capabilities> Client::GetCapabilities(std::stop_token stop) {
  Rpc rpc(options_, std::move(stop), std::chrono::seconds(30));
  v1::GetCapabilitiesResponse response;
  ABSL_RETURN_IF_ERROR(rpc.Outcome(rpc.stub().GetCapabilities(&rpc.context(), {}, &response)));
  return std::move(*response.mutable_capabilities());
}

}  // namespace onnxmill::client
