#include "worker/identity.h"

#include "absl/strings/str_cat.h"
#include "crc32c/crc32c.h"
#include "engine/runtime/checkpoint.h"
#include "engine/runtime/library.h"
#include "hwy/targets.h"
#include "protocol/start.h"

namespace onnxmill {

absl::StatusOr<std::string> IdentityOf(const worker::v1::Job& job, const RunBudget& budget) {
  std::string identity =
      absl::StrCat(job.checkpoint().build(), " ", RuntimeVersion(), " ", hwy::SupportedTargets(),
                   " ", budget.bytes, " ", budget.ceiling, " ", CanonicalBytesOf(job.start()));
  for (const auto* files : {&job.inputs(), &job.other(), &job.partners(), &job.samples()}) {
    std::string all;
    for (const worker::v1::InputFile& it : *files) {
      ABSL_ASSIGN_OR_RETURN(const File file, File::Open(it.path(), it.name()));
      ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, file.Stamp());
      ABSL_ASSIGN_OR_RETURN(const uint32_t sum, ChecksumOf(file, stamp.size));
      // A sample's name may say which input it is for. A model's is only for messages.
      absl::StrAppend(&all, files == &job.samples() ? it.name() : "", " ", it.part(), " ",
                      stamp.size, " ", sum, " ");
    }
    absl::StrAppend(&identity, " ",
                    all.size() > 4 * kKiB ? absl::StrCat(crc32c::Crc32c(all)) : all);
  }
  return identity;
}

}  // namespace onnxmill
