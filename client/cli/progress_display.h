#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/duration.h"
#include "onnxmill/v1/job.pb.h"

namespace indicators {
class ProgressBar;
}

namespace onnxmill::cli {

// Shows a job on stderr. A terminal gets a bar each for upload, conversion and download; a log gets
// a line now and then, and nothing for a quick job.
class ProgressDisplay {
 public:
  // `work` names the phase between upload and download.
  explicit ProgressDisplay(std::string_view work);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void Show(const v1::Progress& progress);
  // Fills the current bar. Without this, it stays where the job stopped.
  void Complete();

 private:
  std::string_view PhaseOf(v1::Stage stage) const;
  void Draw(const v1::Progress& progress);

  const bool has_bars_;
  const std::string_view work_;
  std::unique_ptr<indicators::ProgressBar> bar_;
  std::string_view phase_;
  std::string model_;
  v1::Progress latest_;
  std::map<std::string_view, size_t> reached_;  // The percentage of each phase.
  size_t percent_ = 0;
  Clock::time_point shown_ = Clock::now();
};

}  // namespace onnxmill::cli
