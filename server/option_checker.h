#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <utility>

#include "protocol/chain_parser.h"
#include "worker/handle/handle.h"

namespace onnxmill {

// Asks the passes whether they take their options, so that a job need not upload a model to learn
// that. The server links no pass, so it keeps a worker for this. Threads may share it.
class OptionChecker {
 public:
  explicit OptionChecker(WorkerProgram program) : program_(std::move(program)) {}

  // BAD_OPTION, or OK. If the worker fails otherwise, the job's own will check again.
  absl::Status Check(const Chain& chain);

 private:
  const WorkerProgram program_;
  std::mutex mutex_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace onnxmill
