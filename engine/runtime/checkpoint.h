// Saves the results of a job's runs, so that the same job can take them up after a kill.
//
// Between its runs, a job does the same each time. So it starts over, and is handed what each run
// gave before. An entry is labelled with the job and with all that came before it, and is used only
// under that same label. A long run saves parts of its own on the way.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/duration.h"
#include "engine/ir/model.h"
#include "engine/runtime/archives.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

class Checkpoint {
 public:
  // The names of its files begin with `prefix`. `identify` gives all that the job's results depend
  // on, and is called before the first run.
  Checkpoint(std::filesystem::path prefix, std::function<absl::StatusOr<std::string>()> identify)
      : prefix_(std::move(prefix)), identify_(std::move(identify)) {}

  // Later entries hold only if the job has made the same graph ready to run at this point.
  void Note(const Model& model);

  // Loads the next run's result, or calls `run` and saves that.
  absl::Status RunOnce(Spill& spill, absl::FunctionRef<absl::Status()> run, Packer pack,
                       Unpacker unpack);
  uint32_t runs_resumed() const { return runs_resumed_; }

  // Finds the result of a run again, so that the same run need not be saved twice.
  struct Mark {
    std::filesystem::path path;
    std::string label;
  };
  const Mark& last_run() const { return last_run_; }
  // False, with `values` as they were, if that entry is gone or damaged.
  static absl::StatusOr<bool> LoadAgain(const Mark& mark, Spill& spill, auto&... values) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<uint32_t> sum,
                          Load(mark, spill, [&](auto& archive) { archive(values...); }));
    return sum.has_value();
  }

  // Within a run. A part takes the place of the last one of its name.
  absl::Status SavePart(std::string_view name, const auto&... values) {
    return Save(name, [&](auto& archive) { archive(values...); }).status();
  }
  absl::StatusOr<bool> LoadPart(std::string_view name, Spill& spill, auto&... values) {
    return LoadAgain(MarkOf(name), spill, values...);
  }
  // Whether so much has been done since the last save that another is cheap beside it.
  bool IsDue() const { return Clock::now() >= due_; }

 private:
  std::filesystem::path PathOf(std::string_view part) const;
  Mark MarkOf(std::string_view part) const { return {PathOf(part), label_ + std::string(part)}; }
  // Both give the entry's checksum. The run's own result is the part "".
  absl::StatusOr<uint32_t> Save(std::string_view part, Packer pack);
  static absl::StatusOr<std::optional<uint32_t>> Load(const Mark& mark, Spill& spill,
                                                      Unpacker unpack);
  absl::StatusOr<uint32_t> LoadOrRun(Spill& spill, absl::FunctionRef<absl::Status()> run,
                                     Packer pack, Unpacker unpack);

  std::filesystem::path prefix_;
  std::function<absl::StatusOr<std::string>()> identify_;
  std::string job_;
  uint32_t history_ = 0;  // A checksum of the graphs and the results so far.
  uint32_t runs_ = 0;
  uint32_t runs_resumed_ = 0;
  std::string label_;  // Of the run that is under way, if there is one.
  Mark last_run_;
  Clock::time_point due_;
};

// CRC32C, going on from `sum`.
absl::StatusOr<uint32_t> ChecksumOf(const ByteSource& file, uint64_t size, uint32_t sum = 0);

}  // namespace onnxmill
