#include "worker/report.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <span>

#include "base/text.h"
#include "engine/edit/byte_scales.h"
#include "engine/tensor/loss.h"

namespace onnxmill {
namespace {

constexpr size_t kMaxWarningBytes = 1000;
constexpr size_t kMaxWarningsOfAPass = 200;
constexpr size_t kMaxOperators = 1000;

std::vector<std::string> WarningsOf(const PassOutcome& outcome) {
  std::vector<std::string> warnings;
  const size_t shown = std::min(outcome.warnings.size(), kMaxWarningsOfAPass);
  for (const std::string& warning : std::span(outcome.warnings).first(shown)) {
    warnings.push_back(Shorten(Printable(warning), kMaxWarningBytes));
  }
  if (shown < outcome.warnings.size()) {
    warnings.push_back(
        absl::StrCat("and ", Plural(outcome.warnings.size() - shown, "more warning")));
  }
  return warnings;
}

}  // namespace

v1::ModelSummary Summarize(const Model& model) {
  v1::ModelSummary summary;
  summary.set_ir_version(model.ir_version());
  summary.set_opset(model.opset());
  summary.set_nodes(model.node_count());
  summary.set_bytes_added_on_loading(BytesAddedByFolding(model));
  std::map<std::string_view, uint64_t> operators;
  for (const Node& node : model.AllNodes()) ++operators[node.op_type()];
  for (const auto& [op_type, count] : operators | std::views::take(kMaxOperators)) {
    (*summary.mutable_operators())[Shorten(Printable(op_type), 100)] += count;
  }
  model.ForEachTensor([&](const Tensor& tensor) {
    summary.set_tensors(summary.tensors() + 1);
    uint64_t& bytes = (*summary.mutable_tensor_bytes())[InfoOf(tensor.type()).name];
    bytes += tensor.byte_size();
    for (const std::string& text : tensor.header().string_data()) bytes += text.size();
  });
  return summary;
}

v1::ModelSummary Summarize(const LoadedModel& loaded, std::span<const ModelFile> files) {
  v1::ModelSummary summary = Summarize(loaded.model);
  for (const ModelFile& file : files) summary.set_bytes(summary.bytes() + file.stamp.size);
  summary.set_files(files.size());
  summary.set_has_external_data(!loaded.data_files.empty());
  return summary;
}

void AddPass(std::string_view name, const PassOutcome& outcome, double seconds,
             v1::Report& report) {
  v1::PassReport& pass = *report.add_passes();
  pass.set_name(name);
  pass.set_changed(outcome.changed);
  pass.set_seconds(seconds);
  pass.mutable_counters()->insert(outcome.counters.begin(), outcome.counters.end());

  for (const auto& [key, miss] : outcome.near_misses) {
    v1::NearMiss& entry = *pass.add_near_misses();
    entry.set_rule(key.first);
    entry.set_reason(key.second);
    entry.set_count(miss.count);
    entry.set_node(miss.first_node);
  }
  if (outcome.optimization) *report.mutable_optimization() = *outcome.optimization;
  for (const KeptNode& kept : outcome.kept) {
    v1::KeptNode& entry = *report.add_kept_nodes();
    entry.set_pass(name);
    entry.set_node(kept.node);
    entry.set_why(kept.why);
  }

  for (const std::string& warning : WarningsOf(outcome)) pass.add_warnings(warning);
  for (const std::string& warning : pass.warnings()) {
    AddWarning(absl::StrCat(name, ": ", warning), report);
  }
}

void AddLoss(std::string_view pass, const LossMeter& meter, v1::Report& report) {
  const std::optional<Loss> loss = meter.total();
  if (!loss) return;
  v1::TensorLoss& entry = *report.add_losses();
  entry.set_pass(pass);
  entry.set_tensor(Shorten(Printable(meter.tensor()), kMaxWarningBytes));
  entry.set_elements(meter.elements());
  entry.set_max_error(loss->max_error);
  // Threads add to the sums in any order, which shows only far below these two decimals.
  if (loss->noise > 0) {
    entry.set_snr_db(std::round(1000 * std::log10(loss->signal / loss->noise)) / 100);
  }
  entry.set_clamped(loss->clamped);
  entry.set_flushed(loss->flushed);
  entry.set_bits(meter.width().bits);
  if (const std::optional<double> harm = meter.width().harm) entry.set_harm(*harm);
}

void AddWarnings(const PassOutcome& outcome, v1::Report& report) {
  for (const std::string& warning : WarningsOf(outcome)) AddWarning(warning, report);
}

void AddWarning(std::string_view warning, v1::Report& report) {
  report.add_warnings(Shorten(Printable(warning), kMaxWarningBytes));
}

}  // namespace onnxmill
