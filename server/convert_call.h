#pragma once

#include <chrono>
#include <string>

#include "base/error.h"
#include "onnxmill/v1/service.grpc.pb.h"
#include "server/job_request.h"
#include "server/scratch.h"
#include "server/worker_pool.h"

namespace onnxmill {

// What all calls share.
struct ServerState {
  const v1::Capabilities& capabilities;
  const Scratch& scratch;
  WorkerPool& pool;
  int threads_per_job;
};

// One call of Convert, from its first message to its last, on the thread that gRPC gave it.
class ConvertCall {
 public:
  using Stream = grpc::ServerReaderWriterInterface<v1::ConvertResponse, v1::ConvertRequest>;

  ConvertCall(const ServerState& server, grpc::ServerContext& context, Stream& stream);

  // By the time this returns, the job's worker and its files are gone.
  absl::Status Run();

  // The job as key=value pairs for the log, after Run.
  std::string Describe() const;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status ReadRequest();
  absl::Status ReceiveInputs(const JobFolder& folder);
  absl::StatusOr<worker::v1::JobResult> Work(const JobFolder& folder);
  absl::Status SendOutputs(const JobFolder& folder, worker::v1::JobResult result);

  absl::Status Send(const v1::ConvertResponse& response);
  absl::Status CheckClientIsThere() const;
  absl::Status ClientLeft() const;

  const ServerState& server_;
  grpc::ServerContext& context_;
  Stream& stream_;
  const std::string id_;
  const Clock::time_point start_ = Clock::now();
  JobRequest request_;
  uint64_t bytes_received_ = 0;
  uint64_t bytes_sent_ = 0;
};

}  // namespace onnxmill
