#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "onnxmill/v1/capabilities.pb.h"
#include "server/admission.h"
#include "server/worker_pool.h"

namespace onnxmill {

// What the server counts for Prometheus. No label comes from a client: their names are from the
// file of tokens. Threads may share it.
class Metrics {
 public:
  // Gauges are read from `admission` and `pool` at each scrape, so both must outlive this object.
  Metrics(const v1::Limits& limits, Admission& admission, const WorkerPool& pool);
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;
  ~Metrics();

  // Serves /metrics until this object goes, and returns the port.
  absl::StatusOr<int> Serve(const std::string& address);

  void CountReceived(uint64_t bytes);
  void CountSent(uint64_t bytes);
  void CountWait(double seconds);
  void CountPass(std::string_view name, double seconds);
  // `client` is the name of a token, or empty.
  void CountWork(const std::string& client, double seconds);
  void CountJob(const std::string& client, const std::string& outcome, double seconds);

 private:
  struct Instruments;
  std::shared_ptr<Instruments> instruments_;
  struct Endpoint;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace onnxmill
