#include "worker/job.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/duration.h"
#include "base/version.h"
#include "engine/io/upload.h"
#include "engine/io/writer.h"
#include "files/staged_output.h"
#include "protocol/failed_report.h"
#include "protocol/variants.h"
#include "protocol/verification.h"
#include "worker/copies.h"
#include "worker/draft.h"
#include "worker/limits.h"
#include "worker/report.h"
#include "worker/verification.h"

namespace onnxmill {
namespace {

// One result of a job.
struct Product {
  std::string variant;       // Empty for the job's own.
  std::vector<Step> steps;   // The job's, then the variant's; but not `last`.
  std::optional<Step> last;  // One that leaves ONNX.
  v1::OutputSettings settings;
  // These fill as it is made.
  WrittenModel written;
  v1::Report report;

  // A chain that calibrates takes too long to start over.
  Checks first_checks() const {
    return std::ranges::any_of(steps, &Step::runs_model) ? Checks::kEachPass : Checks::kAtTheEnd;
  }
};

absl::StatusOr<Product> PlanProduct(const worker::v1::Job& job, const v1::Variant& variant,
                                    v1::OutputSettings settings,
                                    std::span<const PassDescriptor> passes) {
  Product product = {.variant = variant.name(), .settings = std::move(settings)};
  ABSL_ASSIGN_OR_RETURN(
      product.steps, PlanSteps(WholeChain(job.passes(), variant), !job.samples().empty(), passes));
  Chain chain;
  for (const Step& step : product.steps) *chain.Add() = step.spelled_out;
  product.report.set_chain(FormatChain(chain));
  product.report.set_variant(variant.name());
  if (product.steps.empty() || !product.steps.back().pass->leaves_onnx) return product;
  product.last = std::move(product.steps.back());
  product.steps.pop_back();
  if (product.settings.external_data() != v1::EXTERNAL_DATA_ALWAYS) return product;
  return Error(Reason::kBadUsage, product.last->pass->name,
               " writes one file, so it cannot go with `external_data` always.");
}

Storage StorageFor(const Product& product, bool input_is_external) {
  const v1::ExternalData setting = product.settings.external_data();
  if (product.last || setting == v1::EXTERNAL_DATA_NEVER) return Storage::kOneFile;
  if (setting == v1::EXTERNAL_DATA_ALWAYS || input_is_external) return Storage::kExternal;
  return Storage::kOneFileIfItFits;
}

class JobRunner {
 public:
  JobRunner(const worker::v1::Job& job, std::vector<Product> products,
            const ProgressSink& on_progress, const ReserveSpace& reserve)
      : job_(job),
        products_(std::move(products)),
        reserve_(reserve),
        workshop_(job, on_progress, reserve) {}

  absl::StatusOr<worker::v1::JobResult> Run() && {
    const absl::Status status = Convert();
    for (const ModelFile& file : workshop_.inputs) {
      if (file.upload != nullptr) ABSL_RETURN_IF_ERROR(file.upload->CheckNothingWasMissed());
    }
    ABSL_RETURN_IF_ERROR(status);
    return std::move(result_);
  }

 private:
  absl::Status Convert() {
    const Clock::time_point start = Clock::now();
    ABSL_RETURN_IF_ERROR(workshop_.Open());
    for (const Product& product : products_) {
      for (const Step& step : product.steps) workshop_.reforms_inputs |= step.pass->reforms_inputs;
    }
    // Where the two kinds of checks give the same model, that with more checks serves both.
    if (std::ranges::count(products_, Checks::kEachPass, &Product::first_checks) > 0 &&
        products_.size() > 1) {
      ABSL_RETURN_IF_ERROR(Trunk(Checks::kEachPass).status());
    }
    for (Product& product : products_) {
      workshop_.EnterVariant(product.variant);
      ABSL_RETURN_IF_ERROR(OfVariant(Make(product), product.variant));
    }
    workshop_.EnterVariant("");
    trunks_.clear();
    if (job_.has_verify()) ABSL_RETURN_IF_ERROR(VerifyProducts());
    WarnOfUnusedTrials();
    for (const ModelFile& file : workshop_.inputs) ABSL_RETURN_IF_ERROR(CheckUnchanged(file));

    v1::Report& report = *result_.mutable_report();
    for (Product& product : products_) {
      (product.variant.empty() ? report : *report.add_variants()) = std::move(product.report);
    }
    report.set_version(Version());
    report.set_seconds(SecondsSince(start));
    if (job_.has_verify()) {
      const absl::Status verdict = CheckVerdicts(report, job_.verify());
      if (!verdict.ok()) return WithReport(verdict, report);
    }
    report.set_ok(true);
    for (v1::Report& variant : *report.mutable_variants()) variant.set_ok(true);
    return absl::OkStatus();
  }

  std::span<const Step> shared_steps() const { return products_.front().steps; }

  absl::StatusOr<Draft> AfterSharedSteps(Checks checks) {
    ABSL_ASSIGN_OR_RETURN(Draft draft, Draft::OfInput(workshop_, checks));
    ABSL_RETURN_IF_ERROR(draft.Run(shared_steps()));
    return draft;
  }

  // What the variants branch off from.
  absl::StatusOr<const Draft*> Trunk(Checks checks) {
    const auto checked = trunks_.find(Checks::kEachPass);
    if (checked != trunks_.end() && checked->second.is_uncorrected()) return &checked->second;
    if (!trunks_.contains(checks)) {
      ABSL_ASSIGN_OR_RETURN(Draft trunk, AfterSharedSteps(checks));
      trunks_.emplace(checks, std::move(trunk));
    }
    return &trunks_.at(checks);
  }

  absl::StatusOr<Draft> Branch(Checks checks) {
    if (products_.size() == 1) return AfterSharedSteps(checks);
    ABSL_ASSIGN_OR_RETURN(const Draft* trunk, Trunk(checks));
    return trunk->Fork(checks);
  }

  absl::Status Make(Product& product) {
    for (const Checks checks : {product.first_checks(), Checks::kEachPass}) {
      ABSL_ASSIGN_OR_RETURN(Draft draft, Branch(checks));
      ABSL_RETURN_IF_ERROR(draft.Run(std::span(product.steps).subspan(shared_steps().size())));
      ABSL_ASSIGN_OR_RETURN(const bool is_finished,
                            draft.Finish(product.last ? &*product.last : nullptr));
      if (!is_finished) continue;
      ABSL_RETURN_IF_ERROR(Write(draft.model(), product, draft.report()));
      draft.Close();
      product.report.MergeFrom(draft.report());
      product.written.options = draft.verify_options();
      product.written.options.request = job_.verify();
      used_trials_ |= draft.ran_the_model();
      break;
    }
    return absl::OkStatus();
  }

  absl::Status Write(const Model& model, Product& product, v1::Report& report) {
    workshop_.Enter(v1::STAGE_WRITING);
    const v1::OutputSettings& settings = product.settings;
    const LayoutOptions options = {
        .storage = StorageFor(product, report.input().has_external_data()),
        .model_name = settings.base_name(),
        .data_name = settings.data_name(),
        .max_data_file_bytes = settings.max_data_file_bytes()};
    ABSL_ASSIGN_OR_RETURN(Layout layout, LayOut(model, options));
    const uint32_t first = result_.files_size();
    for (v1::Chunk& chunk : FindCopies(layout)) {
      // Verification reads the output, so it needs all of it.
      if (!job_.has_verify()) {
        layout.files[chunk.file()].skipped.push_back({chunk.offset(), chunk.copy().size()});
      }
      chunk.set_file(first + chunk.file());
      *result_.add_copies() = std::move(chunk);
    }
    ABSL_ASSIGN_OR_RETURN(const uint64_t bytes,
                          CheckOutputBytes(layout, output_bytes_, job_.limits()));
    ABSL_RETURN_IF_ERROR(reserve_(bytes));
    ABSL_RETURN_IF_ERROR(WriteFiles(layout, job_.output_folder(), workshop_.execution, first));

    v1::ModelSummary& summary = *report.mutable_output() = Summarize(model);
    summary.set_files(layout.files.size());
    summary.set_has_external_data(layout.files.size() > 1);
    for (const FileLayout& written : layout.files) {
      const std::filesystem::path path = NumberedFile(job_.output_folder(), result_.files_size());
      ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, StampOf(path));
      product.written.files.push_back({written.name, path, stamp});
      v1::File& file = *result_.add_files();
      file.set_name(written.name);
      file.set_size(written.size);
      file.set_role(&written == &layout.files.front() ? v1::FILE_ROLE_MODEL : v1::FILE_ROLE_DATA);
      summary.set_bytes(summary.bytes() + written.size);
    }
    output_bytes_ += summary.bytes();
    for (const std::string& warning : layout.warnings) AddWarning(warning, report);

    const bool shapes_data_files = settings.max_data_file_bytes() > 0 ||
                                   settings.data_name() != settings.base_name() + ".data";
    if (shapes_data_files && options.storage != Storage::kExternal && layout.files.size() == 1) {
      AddWarning(
          "the output is one file, so `data_name` and `max_data_file_bytes` had no effect. Use "
          "`external_data` always to get a data file.",
          report);
    }
    return absl::OkStatus();
  }

  absl::Status VerifyProducts() {
    workshop_.Enter(v1::STAGE_VERIFYING);
    std::vector<WrittenModel> runnable;
    for (const Product& product : products_) {
      if (!product.last) runnable.push_back(product.written);
    }
    ABSL_ASSIGN_OR_RETURN(
        std::vector<v1::Verification> results,
        VerifyFiles(workshop_.inputs, runnable, workshop_.trials, workshop_.spill));
    for (auto next = results.begin(); Product& product : products_) {
      v1::Verification& verification = *product.report.mutable_verification();
      if (product.last) {
        verification.set_verdict(v1::VERDICT_NOT_VERIFIED);
        verification.set_standard(v1::STANDARD_LOSSLESS);
        verification.set_reason(
            absl::StrCat("what ", product.last->pass->name, " writes is not for ONNX Runtime."));
      } else {
        verification = std::move(*next++);
      }
      for (const std::string& it : verification.warnings()) AddWarning(it, product.report);
      if (verification.verdict() == v1::VERDICT_NOT_VERIFIED && job_.verify().allow_unverified()) {
        AddWarning("not verified: " + absl::StrReplaceAll(verification.reason(), {{"\n", " "}}),
                   product.report);
      }
    }
    return absl::OkStatus();
  }

  void WarnOfUnusedTrials() {
    const TrialSettings& trials = workshop_.trials;
    if (job_.has_verify() || used_trials_ || (trials.samples.empty() && trials.dims.empty())) {
      return;
    }
    AddWarning("nothing ran the model, so `samples` and `dims` had no effect. Add `verify`.",
               products_.front().report);
  }

  const worker::v1::Job& job_;
  std::vector<Product> products_;
  const ReserveSpace& reserve_;
  Workshop workshop_;
  std::map<Checks, Draft> trunks_;
  worker::v1::JobResult result_;
  uint64_t output_bytes_ = 0;
  bool used_trials_ = false;
};

}  // namespace

absl::StatusOr<worker::v1::JobResult> RunJob(const worker::v1::Job& job,
                                             std::span<const PassDescriptor> passes,
                                             const ProgressSink& on_progress,
                                             const ReserveSpace& reserve) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::OutputSettings> settings,
                        SettingsOfResults(job.output(), job.variants()));
  std::vector<Product> products;
  for (int i = 0; i <= job.variants_size(); ++i) {
    const v1::Variant& variant = i > 0 ? job.variants(i - 1) : v1::Variant::default_instance();
    absl::StatusOr<Product> product = PlanProduct(job, variant, settings[i], passes);
    ABSL_RETURN_IF_ERROR(OfVariant(product.status(), variant.name()));
    products.push_back(*std::move(product));
  }
  return JobRunner(job, std::move(products), on_progress, reserve).Run();
}

}  // namespace onnxmill
