#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "files/file.h"
#include "stores/http.h"

namespace onnxmill::stores {

inline constexpr size_t kMostListedFiles = 100'000;

// One kind of store, as far as it is read. For what is not there, the reason is BAD_PATH.
class Origin {
 public:
  virtual ~Origin() = default;

  virtual Http& http() = 0;
  virtual absl::StatusOr<FileStamp> Look(const std::string& url) = 0;
  // Every file whose URL begins with `prefix`, which ends in a slash.
  virtual absl::StatusOr<std::vector<FileStamp>> List(const std::string& prefix) = 0;

  // For that version of the file, and no other.
  virtual absl::StatusOr<Request> RequestFor(const FileStamp& file) = 0;
  // Empty if the answer does not say.
  virtual std::string VersionIn(const Response& response) const = 0;
  virtual absl::Status Refusal(const Response& response, const std::string& url) = 0;
};

absl::Status HasTooManyFiles(std::string_view prefix);
absl::Status MakesNoSense(std::string_view url);

// Of an answer to a request for a range.
struct ContentRange {
  uint64_t offset;
  uint64_t total;
};
std::optional<ContentRange> ContentRangeOf(const Response& response);

// The address that its Link header gives for the next page, or nothing.
std::string NextPageOf(const Response& response);

}  // namespace onnxmill::stores
