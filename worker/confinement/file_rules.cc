#include "worker/confinement/file_rules.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <system_error>

#include "files/file.h"

namespace onnxmill {
namespace {

// The kernel's interface, which is newer than the headers that we build with.
constexpr int kCreateRuleset = 444;
constexpr int kAddRule = 445;
constexpr int kRestrictSelf = 446;
constexpr int kAskForAbi = 1;
constexpr int kPathBeneath = 1;

constexpr uint64_t kWriteFile = 1 << 1;
constexpr uint64_t kReadFile = 1 << 2;
constexpr uint64_t kListFolder = 1 << 3;
constexpr uint64_t kRemoveFile = 1 << 5;
constexpr uint64_t kMakeFile = 1 << 8;
constexpr uint64_t kTruncate = 1 << 14;
// All the rights on files that ABI 1 to 5 know.
constexpr auto kRightsOfAbi = std::to_array<uint64_t>({0x1FFF, 0x3FFF, 0x7FFF, 0x7FFF, 0xFFFF});

struct Ruleset {
  uint64_t file_rights;
  uint64_t network_rights;  // From ABI 4: binding and connecting.
  uint64_t scopes;          // From ABI 6: abstract sockets and signals.
};

struct [[gnu::packed]] PathRule {
  uint64_t rights;
  int32_t fd;
};

// What ONNX Runtime chooses its kernels by, what a job sizes itself by, and the locales of
// StringNormalizer.
constexpr std::array kSystemPaths = {"/proc/cpuinfo", "/proc/self", "/sys/devices/system/cpu",
                                     "/sys/fs/cgroup", "/usr/lib/locale"};

absl::Status LandlockFailed() {
  return Error(Reason::kInternal, "the worker cannot confine itself with Landlock: ",
               std::generic_category().message(errno), ".");
}

// A path that cannot be opened is left to the job to complain about.
absl::Status Allow(const Descriptor& ruleset, const char* path, uint64_t rights) {
  const Descriptor target(open(path, O_PATH | O_CLOEXEC));
  struct stat info{};
  if (fstat(target.get(), &info) != 0) return absl::OkStatus();
  // A rule is for an inode, and 9p makes a new one at each lookup of a path that nothing holds. So
  // a descriptor stays open for good, above those that the job may use.
  fcntl(target.get(), F_DUPFD_CLOEXEC, kMaxDescriptors);
  const PathRule rule = {S_ISDIR(info.st_mode) ? rights : rights & kReadFile, target.get()};
  // Landlock has no say in what is on no file system, such as a file in memory.
  const bool ok = syscall(kAddRule, ruleset.get(), kPathBeneath, &rule, 0) == 0 || errno == EBADFD;
  return ok ? absl::OkStatus() : LandlockFailed();
}

}  // namespace

int LandlockAbi() {
  return std::max(static_cast<int>(syscall(kCreateRuleset, nullptr, 0, kAskForAbi)), 0);
}

absl::Status KeepToFilesOf(const worker::v1::Job& job) {
  const size_t abi = LandlockAbi();
  const Ruleset refused = {.file_rights = kRightsOfAbi[std::min(abi, kRightsOfAbi.size()) - 1],
                           .network_rights = abi >= 4 ? 3U : 0U,
                           .scopes = abi >= 6 ? 3U : 0U};
  const Descriptor ruleset(static_cast<int>(syscall(kCreateRuleset, &refused, sizeof(refused), 0)));
  if (ruleset.get() < 0) return LandlockFailed();

  for (const char* path : kSystemPaths) {
    ABSL_RETURN_IF_ERROR(Allow(ruleset, path, kReadFile | kListFolder));
  }
  for (const auto* files : {&job.inputs(), &job.other(), &job.samples(), &job.partners()}) {
    for (const worker::v1::InputFile& file : *files) {
      ABSL_RETURN_IF_ERROR(Allow(ruleset, file.path().c_str(), kReadFile));
    }
  }
  constexpr uint64_t kUse = kReadFile | kWriteFile | kMakeFile | kRemoveFile | kTruncate;
  ABSL_RETURN_IF_ERROR(Allow(ruleset, job.output_folder().c_str(), kUse & refused.file_rights));
  if (job.has_checkpoint()) {
    const auto folder = std::filesystem::path(job.checkpoint().prefix()).parent_path();
    ABSL_RETURN_IF_ERROR(
        Allow(ruleset, folder.c_str(), (kUse | kListFolder) & refused.file_rights));
  }
  return syscall(kRestrictSelf, ruleset.get(), 0) == 0 ? absl::OkStatus() : LandlockFailed();
}

}  // namespace onnxmill
