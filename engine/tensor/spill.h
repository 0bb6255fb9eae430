#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "engine/tensor/payload.h"
#include "files/byte_range.h"

namespace onnxmill {

// Asks leave to write this many more bytes to the disk. An error ends the job.
using ReserveSpace = std::function<absl::Status(uint64_t)>;

inline absl::Status AlwaysGrant(uint64_t /*bytes*/) { return absl::OkStatus(); }

// Scratch space for content that has no cheap random access, so that it is worked out only once.
// The file is made on first use, and goes with the last payload in it. One thread at a time.
class Spill {
 public:
  using Append = absl::FunctionRef<absl::Status(std::string_view)>;

  explicit Spill(std::filesystem::path path, ReserveSpace reserve = AlwaysGrant)
      : path_(std::move(path)), reserve_(std::move(reserve)) {}

  const std::filesystem::path& path() const { return path_; }

  // Fails now unless there will be room for so many bytes. What is stored later draws on them.
  absl::Status Expect(uint64_t bytes);

  // The payload of all that `produce` appends.
  absl::StatusOr<PayloadPtr> Store(absl::FunctionRef<absl::Status(Append)> produce);
  absl::StatusOr<PayloadPtr> Copy(const Payload& payload);
  // A copy whose space is used again once the result is dropped.
  absl::StatusOr<PayloadPtr> Lend(const Payload& payload);

  // A forked process hands payloads back through the file that Lend uses. The parent calls
  // BeforeFork, the child AfterFork and Leave, and once the child has ended, the parent calls
  // AfterChild and Claim.
  absl::Status BeforeFork() { return OpenPool(); }
  // What the child stores then goes to a file of its own, which is freed as the child ends.
  void AfterFork();
  // Where the content of a payload that the child has made stays.
  absl::StatusOr<ByteRange> Leave(const Payload& payload);
  // Accounts for the space that the child has added.
  absl::Status AfterChild();
  absl::StatusOr<PayloadPtr> Claim(ByteRange range);

 private:
  class Pool;
  class Loan;

  absl::Status Reserve(uint64_t bytes);
  absl::Status OpenPool();
  absl::StatusOr<ByteRange> CopyToPool(const Payload& payload);

  std::filesystem::path path_;
  ReserveSpace reserve_;
  uint64_t granted_ = 0;  // And not used yet.
  std::shared_ptr<const Source> source_;
  uint64_t size_ = 0;
  std::shared_ptr<Pool> pool_;
};

}  // namespace onnxmill
