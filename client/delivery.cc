#include "client/delivery.h"

#include <utility>
#include <vector>

#include "client/checksums.h"

namespace onnxmill::client {

absl::Status Deliver(const Job& job, const JobFiles& files, std::span<const v1::File> outputs,
                     const LocalCopies& copies, StoreOutput* store, Watch watch,
                     v1::Report& report) {
  std::vector<PendingOutput> pending;
  std::span<const std::string> sums;
  if (store != nullptr) {
    ABSL_ASSIGN_OR_RETURN(pending, store->Finish(watch));
    sums = store->sums();
  } else {
    ABSL_RETURN_IF_ERROR(copies.Run(outputs, files.staging_folder(), watch));
  }
  if (job.checksums) ABSL_RETURN_IF_ERROR(AddChecksums(files, outputs, sums, job.stop, report));
  if (job.stop.stop_requested()) return Cancelled();
  return store != nullptr ? files.Commit(std::move(pending), job) : files.Commit(outputs, job);
}

}  // namespace onnxmill::client
