#pragma once

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "onnxmill/v1/service.grpc.pb.h"
#include "server/state.h"

namespace onnxmill {

// The stream of one Convert call. No read or write waits longer than the limits allow, and an error
// says why the call is over.
class ClientStream {
 public:
  using Raw = grpc::ServerReaderWriterInterface<v1::ConvertResponse, v1::ConvertRequest>;

  ClientStream(ServerState& server, grpc::ServerContext& context, Raw& stream);

  // False once the client has closed its half.
  absl::StatusOr<bool> Read(v1::ConvertRequest& request);
  absl::Status Write(const v1::ConvertResponse& response);

  // Fails if the job should go no further.
  absl::Status CheckOpen() const;

  // Ends the call, and with it a blocked read or write, from any thread. The client sees CANCELLED,
  // with the message of `why`.
  void Cancel(const absl::Status& why) const;

 private:
  // `operation` returns how many bytes of files it moved.
  absl::Status Wait(absl::FunctionRef<uint64_t()> operation);
  absl::Status Stalled() const;
  absl::Status Ended() const;

  ServerState& server_;
  grpc::ServerContext& context_;
  Raw& stream_;
  Patience patience_;
};

}  // namespace onnxmill
