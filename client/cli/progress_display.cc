#include "client/cli/progress_display.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "base/size.h"
#include "base/text.h"
#include "client/cli/terminal.h"
#include "indicators/progress_bar.hpp"

namespace onnxmill::cli {
namespace {

namespace option = indicators::option;

constexpr std::chrono::milliseconds kRedrawInterval{50};
constexpr std::chrono::seconds kLogInterval{10};

bool IsTransfer(v1::Stage stage) {
  return stage == v1::STAGE_UPLOADING || stage == v1::STAGE_DOWNLOADING;
}

std::string RunPlace(const v1::RunProgress& run) {
  std::string text = absl::StrFormat("sample %d/%d", run.sample(), run.samples());
  if (run.pieces() > 1) absl::StrAppendFormat(&text, ", piece %d/%d", run.piece(), run.pieces());
  if (!run.weight().empty()) text = Shorten(Printable(run.weight()), 26);
  if (run.seconds_left() >= 1) {
    absl::StrAppend(&text, ", ", FormatSeconds(std::ceil(run.seconds_left())), " left");
  }
  return text;
}

std::string StepOf(const v1::Progress& progress) {
  if (progress.has_run()) return RunPlace(progress.run());
  switch (progress.stage()) {
    case v1::STAGE_UPLOADING:
    case v1::STAGE_DOWNLOADING:
      return absl::StrCat(FormatSize(progress.bytes_done()), " of ",
                          FormatSize(progress.bytes_total()));
    case v1::STAGE_QUEUED:
      return "waiting for a worker";
    case v1::STAGE_READING:
      return "reading";
    case v1::STAGE_PASS:
      return Shorten(Printable(progress.pass()), 36);
    case v1::STAGE_CHECKING:
      return "checking";
    case v1::STAGE_VERIFYING:
      return "verifying";
    case v1::STAGE_WRITING:
      return "writing";
    default:
      return "working";
  }
}

std::string Activity(const v1::Progress& progress) {
  if (progress.variant().empty()) return StepOf(progress);
  return absl::StrCat(Shorten(Printable(progress.variant()), 12), ": ", StepOf(progress));
}

// Each pass is one share of the conversion, and so is writing. Verifying starts over.
size_t Percent(const v1::Progress& progress) {
  double fraction = static_cast<double>(progress.bytes_done()) /
                    static_cast<double>(std::max<uint64_t>(progress.bytes_total(), 1));
  if (progress.has_run()) fraction = progress.run().fraction();
  if (!IsTransfer(progress.stage()) && progress.stage() != v1::STAGE_VERIFYING) {
    fraction = (progress.passes_done() + fraction) / (progress.passes_total() + 1.0);
  }
  // At 100, a bar ends its line.
  return static_cast<size_t>(100 * fraction < 99 ? std::max(100 * fraction, 0.0) : 99);
}

}  // namespace

ProgressDisplay::ProgressDisplay(std::string_view work)
    : has_bars_(StderrIsTerminal()), work_(work) {}

std::string_view ProgressDisplay::PhaseOf(v1::Stage stage) const {
  if (stage == v1::STAGE_UPLOADING) return "upload";
  if (stage == v1::STAGE_DOWNLOADING) return "download";
  return stage == v1::STAGE_VERIFYING ? "verify" : work_;
}

ProgressDisplay::~ProgressDisplay() {
  if (bar_ != nullptr) bar_->mark_as_completed();
}

void ProgressDisplay::Show(const v1::Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (progress.model() != model_) {
    Complete();
    reached_.clear();
    model_ = progress.model();
    if (has_bars_) std::cerr << Printable(model_) << '\n';
  }
  // A job may start over, and one phase may take several jobs.
  size_t& reached = reached_[PhaseOf(progress.stage())];
  percent_ = reached = std::max(reached, Percent(progress));
  if (has_bars_) {
    if (PhaseOf(progress.stage()) != phase_) Complete();
    latest_ = progress;
    if (bar_ != nullptr && now - shown_ < kRedrawInterval) return;
    Draw(progress);
  } else {
    if (now - shown_ < kLogInterval) return;
    std::cerr << absl::StrFormat("%s%s: %d%%, %s\n", model_.empty() ? "" : Printable(model_) + ", ",
                                 PhaseOf(progress.stage()), percent_, Activity(progress));
  }
  shown_ = now;
}

void ProgressDisplay::Draw(const v1::Progress& progress) {
  if (bar_ == nullptr) {
    phase_ = PhaseOf(progress.stage());
    bar_ = std::make_unique<indicators::ProgressBar>(
        option::Stream{std::cerr}, option::PrefixText{absl::StrFormat("%-9s", phase_)},
        option::BarWidth{24}, option::ShowPercentage{true},
        option::ForegroundColor{StderrTakesColor() ? indicators::Color::cyan
                                                   : indicators::Color::unspecified});
  }
  bar_->set_option(option::PostfixText{Activity(progress)});
  bar_->set_progress(percent_);
}

void ProgressDisplay::Complete() {
  if (bar_ == nullptr) return;
  bar_->set_option(
      option::PostfixText{IsTransfer(latest_.stage()) ? FormatSize(latest_.bytes_total()) : ""});
  bar_->set_progress(100);
  bar_.reset();
}

}  // namespace onnxmill::cli
