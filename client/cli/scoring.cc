#include "client/cli/scoring.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "client/cli/score_command.h"
#include "client/store_output.h"
#include "files/file.h"
#include "files/temp_folder.h"

namespace onnxmill::cli {
namespace {

constexpr int kMostScored = 5;
constexpr double kUsualDrop = 0.01;
// A score that rises by more is most likely an error rate.
constexpr double kMostRise = 0.05;

class Scoring {
 public:
  Scoring(client::Converter& converter, const client::Conversion& conversion,
          std::string_view command, std::filesystem::path folder)
      : converter_(converter),
        conversion_(conversion),
        command_(command),
        folder_(std::move(folder)) {}

  absl::StatusOr<v1::Report> Run() {
    // A command that does not work should cost no search.
    ABSL_ASSIGN_OR_RETURN(const double original, ScoreOf(conversion_.input));
    ABSL_ASSIGN_OR_RETURN(const v1::Report search,
                          converter_.Convert(Candidate(conversion_.passes)));
    found_ = search.optimization();
    found_.set_original_score(original);
    ABSL_ASSIGN_OR_RETURN(const int best, Bisect());

    // The same chain writes the same bytes.
    client::Conversion job = conversion_;
    ABSL_ASSIGN_OR_RETURN(job.passes, ParseChain(found_.candidates(best).chain()));
    if (best != last() && !job.verify->has_tolerance()) {
      job.verify->mutable_tolerance()->set_max_rms_error(1);
      job.verify->mutable_tolerance()->set_max_mismatch(1);
    }
    ABSL_ASSIGN_OR_RETURN(v1::Report report, converter_.Convert(job));
    if (best != static_cast<int>(found_.chosen())) {
      found_.clear_assurances();
      found_.set_remark(best == last() ? "no other candidate kept your score." : "");
    }
    if (!found_.remark().empty()) report.add_warnings(found_.remark());
    *found_.mutable_layers() = report.optimization().layers();
    found_.set_chosen(best);
    found_.set_chain(found_.candidates(best).chain());
    *report.mutable_optimization() = found_;
    if (has_risen_) {
      report.add_warnings(
          "a candidate was passed over for a score that is over 5% higher than the original's. If "
          "that is an error rate, print its negative. If it is chance, score on more data.");
    }
    return report;
  }

 private:
  int last() const { return found_.candidates_size() - 1; }

  absl::StatusOr<double> ScoreOf(const std::filesystem::path& model) const {
    return RunScoreCommand(command_, model, folder_, conversion_.stop);
  }

  // Only the user's own limits are verified: the score takes the place of ours.
  client::Conversion Candidate(Chain chain) const {
    client::Conversion job = conversion_;
    job.passes = std::move(chain);
    job.output = folder_ / "model.onnx";
    job.written = nullptr;
    job.no_verify = !job.verify->has_tolerance();
    if (job.no_verify) job.verify.reset();
    return job;
  }

  absl::StatusOr<bool> Passes(int index) {
    v1::TradePoint& point = *found_.mutable_candidates(index);
    if (index != static_cast<int>(found_.chosen())) {
      ABSL_ASSIGN_OR_RETURN(Chain chain, ParseChain(point.chain()));
      const absl::Status status = converter_.Convert(Candidate(std::move(chain))).status();
      if (HasReason(status, Reason::kOutputsDiffer)) return false;
      ABSL_RETURN_IF_ERROR(status);
    }
    ABSL_ASSIGN_OR_RETURN(const double score, ScoreOf(folder_ / "model.onnx"));
    const double drop = found_.has_max_drop() ? found_.max_drop() : kUsualDrop;
    const double unit = std::abs(found_.original_score());
    const double lost = found_.original_score() - score;
    const bool rises = -lost > std::max(drop, kMostRise) * unit;
    has_risen_ |= rises;
    point.set_score(score);
    point.set_meets_limits(lost <= drop * unit && !rises);
    return point.meets_limits();
  }

  // The last candidate is exact, and needs no score.
  absl::StatusOr<int> Bisect() {
    const bool has_size =
        std::ranges::count(conversion_.passes[0].options(), "max_size", &v1::Option::key) > 0;
    int index = static_cast<int>(found_.chosen());
    int low = has_size || conversion_.verify->has_tolerance() ? index : 0;  // Those below it fail.
    int high = last();
    for (int scored = 0; scored < kMostScored && low < high; ++scored, index = (low + high) / 2) {
      ABSL_ASSIGN_OR_RETURN(const bool passes, index == last() ? true : Passes(index));
      if (has_size && !passes) {
        return Error(Reason::kCheckFailed, "the most exact model of this size scores ",
                     found_.candidates(index).score(), ", and the original ",
                     found_.original_score(), ".\nAllow more with `max_size` or `max_drop`.");
      }
      (passes ? high : low) = passes ? index : index + 1;
    }
    return high;
  }

  client::Converter& converter_;
  const client::Conversion& conversion_;
  std::string_view command_;
  std::filesystem::path folder_;
  v1::Optimization found_;
  bool has_risen_ = false;
};

}  // namespace

absl::StatusOr<v1::Report> OptimizeByScore(client::Converter& converter,
                                           const client::Conversion& conversion,
                                           std::string_view command) {
  ABSL_RETURN_IF_ERROR(StampOf(conversion.input).status());
  if (IsUrl(conversion.output)) {
    ABSL_RETURN_IF_ERROR(client::CheckStoreTakes(conversion.output));
  } else if (const std::filesystem::path place =
                 std::filesystem::absolute(conversion.output).parent_path();
             access(place.c_str(), W_OK) != 0) {
    return FileError(errno, "write to", place.native());
  }
  ABSL_ASSIGN_OR_RETURN(const TempFolder folder, TempFolder::CreateInTmp("onnxmill-candidates-"));
  return Scoring(converter, conversion, command, folder.path()).Run();
}

}  // namespace onnxmill::cli
