#pragma once

#include <string>

#include "base/error.h"
#include "server/client_stream.h"
#include "server/job_request.h"
#include "server/log.h"
#include "server/state.h"

namespace onnxmill {

// One call of Convert, from its first message to its last, on the thread that gRPC gave it.
class ConvertCall {
 public:
  ConvertCall(ServerState& server, grpc::ServerContext& context, ClientStream::Raw& stream);

  // By the time this returns, the job's worker and its files are gone. `client` is the name of the
  // caller's token.
  absl::Status Run(const std::string& client);

  // The job so far, for the log.
  LogEntry Describe() const;

 private:
  absl::Status ReadRequest();
  absl::Status ReceiveInputs(const JobFolder& folder, Admission::Ticket& ticket);
  absl::StatusOr<worker::v1::JobResult> Work(const JobFolder& folder, Admission::Ticket& ticket,
                                             const Demand& demand);
  absl::Status SendOutputs(const JobFolder& folder, Admission::Ticket& ticket,
                           worker::v1::JobResult result);
  // For a task that writes no model.
  absl::Status SendFindings(worker::v1::JobResult result);
  absl::Status SendReport(v1::Report report);

  ServerState& server_;
  grpc::ServerContext& context_;
  ClientStream stream_;
  const Clock::time_point start_ = Clock::now();
  JobRequest request_;
  LogEntry entry_;
};

}  // namespace onnxmill
