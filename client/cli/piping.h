// Lets a model come from stdin and go to stdout, a pipe or a device, by way of a temporary folder.

#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <utility>

#include "files/temp_folder.h"

namespace onnxmill::cli {

// Whether writing to it is writing to stdout.
bool IsStdout(const std::filesystem::path& path);

// Refuses a URL of another kind than the stores take.
absl::Status CheckSchemeIsKnown(const std::filesystem::path& path);

// A stop request cannot interrupt a read or a write that waits for the other end of a pipe, so then
// it ends the process.
class Piping {
 public:
  explicit Piping(std::stop_token stop) : stop_(std::move(stop)) {}

  // `path` itself, or for "-" and a descriptor a copy of what it gives.
  absl::StatusOr<std::filesystem::path> Input(const std::filesystem::path& path);

  // `path` itself, or for a stream a file that Deliver then sends there.
  absl::StatusOr<std::filesystem::path> Output(const std::filesystem::path& path);
  bool has_stream_output() const { return !stream_.empty(); }
  absl::Status Deliver();

 private:
  absl::StatusOr<std::filesystem::path> Temporary(std::string_view name);
  absl::Status Pump(int from, int to, std::string_view stream, uint64_t most);

  std::stop_token stop_;
  std::optional<TempFolder> folder_;
  std::filesystem::path stream_;
};

}  // namespace onnxmill::cli
