#include "client/cli/scoring.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "client/cli/score_command.h"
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
    ABSL_ASSIGN_OR_RETURN(Made next, Make(conversion_, "search"));
    found_ = next.report.optimization();
    found_.set_original_score(original);
    ABSL_ASSIGN_OR_RETURN(Made best, Bisect(std::move(next)));

    ABSL_RETURN_IF_ERROR(converter_
                             .Convert({.input = best.path,
                                       .output = conversion_.output,
                                       .layout = conversion_.layout,
                                       .stop = conversion_.stop})
                             .status());
    if (best.index != static_cast<int>(found_.chosen())) {
      found_.clear_assurances();
      found_.clear_remark();
      *found_.mutable_layers() = best.report.optimization().layers();
      found_.set_chosen(best.index);
      found_.set_chain(found_.candidates(best.index).chain());
    }
    *best.report.mutable_optimization() = found_;
    return best.report;
  }

 private:
  struct Made {
    std::filesystem::path path;
    v1::Report report;
    int index;
  };

  bool Asks(std::string_view key) const {
    return std::ranges::count(conversion_.passes[0].options(), key, &v1::Option::key) > 0;
  }

  absl::StatusOr<double> ScoreOf(const std::filesystem::path& model) const {
    return RunScoreCommand(command_, model, folder_, conversion_.stop);
  }

  absl::StatusOr<Made> Make(client::Conversion job, const std::string& name) const {
    job.output = folder_ / name / conversion_.output.filename();
    std::error_code error;  // The job then says what is wrong.
    std::filesystem::create_directory(job.output.parent_path(), error);
    ABSL_ASSIGN_OR_RETURN(v1::Report report, converter_.Convert(job));
    const int index = static_cast<int>(report.optimization().chosen());
    return Made{job.output, std::move(report), index};
  }

  // Only the user's own limits are verified: the score takes the place of ours.
  absl::StatusOr<Made> MakeCandidate(int index) const {
    client::Conversion job = conversion_;
    ABSL_ASSIGN_OR_RETURN(job.passes, ParseChain(found_.candidates(index).chain()));
    job.no_verify = !job.verify->has_tolerance();
    if (job.no_verify) job.verify.reset();
    ABSL_ASSIGN_OR_RETURN(Made made, Make(std::move(job), absl::StrCat(index)));
    made.index = index;
    return made;
  }

  absl::StatusOr<bool> Passes(const Made& made) {
    ABSL_ASSIGN_OR_RETURN(const double score, ScoreOf(made.path));
    found_.mutable_candidates(made.index)->set_score(score);
    const double drop = found_.has_max_drop() ? found_.max_drop() : kUsualDrop;
    const double unit = std::abs(found_.original_score());
    const double lost = found_.original_score() - score;
    return lost <= drop * unit && -lost <= std::max(drop, kMostRise) * unit;
  }

  absl::StatusOr<Made> Bisect(Made first) {
    const int last = found_.candidates_size() - 1;
    const bool may_lose_more = !conversion_.verify->has_tolerance() && !Asks("max_size");
    int low = may_lose_more ? 0 : first.index;  // Those below it fail.
    std::optional<Made> best;
    absl::StatusOr<Made> next = std::move(first);
    for (int scored = 0, index = next->index;;) {
      if (!HasReason(next.status(), Reason::kOutputsDiffer)) ABSL_RETURN_IF_ERROR(next.status());
      ABSL_ASSIGN_OR_RETURN(const bool passes, next.ok() ? Passes(*next) : false);
      std::optional<Made> unneeded;
      if (next.ok()) unneeded = passes ? std::exchange(best, *std::move(next)) : *std::move(next);
      std::error_code error;
      if (unneeded) std::filesystem::remove_all(unneeded->path.parent_path(), error);
      if (!passes) low = index + 1;
      const int high = best ? best->index : last;
      if (++scored == kMostScored || low >= high || Asks("max_size")) break;
      next = MakeCandidate(index = (low + high) / 2);
    }
    if (best) return *std::move(best);
    if (Asks("max_size") || found_.candidates(last).has_score()) {
      return Error(Reason::kCheckFailed, "by --score, ",
                   Asks("max_size") ? "the most exact model of this size" : "every candidate",
                   " is further than `max_drop` from the original's ", found_.original_score(),
                   ".\nAllow more, or see that the command gives one model the same score twice.");
    }
    return MakeCandidate(last);
  }

  client::Converter& converter_;
  const client::Conversion& conversion_;
  std::string_view command_;
  std::filesystem::path folder_;
  v1::Optimization found_;
};

}  // namespace

absl::StatusOr<v1::Report> OptimizeByScore(client::Converter& converter,
                                           const client::Conversion& conversion,
                                           std::string_view command) {
  ABSL_ASSIGN_OR_RETURN(const TempFolder folder, TempFolder::CreateInTmp("onnxmill-candidates-"));
  return Scoring(converter, conversion, command, folder.path()).Run();
}

}  // namespace onnxmill::cli
