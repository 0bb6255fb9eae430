#include "client/folder_plan.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>

#include "base/text.h"
#include "files/folder_files.h"
#include "files/store.h"

namespace onnxmill::client {
namespace {

using Paths = std::vector<std::filesystem::path>;

absl::StatusOr<Paths> Choose(const Paths& models, std::span<const std::string> patterns) {
  const auto matches = [](const std::string& pattern, const std::filesystem::path& model) {
    return MatchesPattern(pattern, model.native()) ||
           MatchesPattern(pattern, model.filename().native()) ||
           MatchesPattern(pattern, model.stem().native());
  };
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(models, std::bind_front(matches, pattern))) continue;
    return Error(Reason::kBadUsage, "`only` ", Quote(pattern),
                 " matches no model.\nThe folder has ",
                 QuoteList(std::vector<std::string>(models.begin(), models.end())), ".");
  }
  Paths chosen;
  std::ranges::copy_if(models, std::back_inserter(chosen), [&](const auto& model) {
    return patterns.empty() ||
           std::ranges::any_of(patterns, [&](const auto& it) { return matches(it, model); });
  });
  return chosen;
}

// Loaders fetch a data file by a name of their own, such as model.onnx_data.
v1::OutputSettings OutputOf(std::span<const ModelFile> files, v1::OutputSettings output) {
  if (files.size() < 2 || output.external_data() == v1::EXTERNAL_DATA_NEVER) return output;
  const std::filesystem::path model = files.front().path.filename();
  const std::filesystem::path data = std::ranges::min(files.subspan(1), {}, &ModelFile::name).name;
  if (!data.has_parent_path() &&
      (data.native().starts_with(model.native()) || data.stem() == model.stem())) {
    output.set_data_name(data.native());
  }
  return output;
}

// Each with the model that it comes from.
absl::StatusOr<std::map<std::filesystem::path, std::filesystem::path>> ResultsOf(
    const Paths& chosen, const Variants& variants) {
  std::map<std::filesystem::path, std::filesystem::path> results;
  for (const std::filesystem::path& model : chosen) results[model] = model;
  for (const std::filesystem::path& model : chosen) {
    for (const v1::Variant& variant : variants) {
      const auto [it, is_new] = results.emplace(PathOfVariant(model, variant.name()), model);
      if (is_new || it->second == model) continue;
      return Error(Reason::kBadUsage, Quote(it->first.native()), " would come of both ",
                   Quote(it->second.native()), " and ", Quote(model.native()),
                   ".\nChoose the models to start from with `only`.");
    }
  }
  return results;
}

absl::Status CheckOutputOfFolder(const Job& job) {
  if (IsSameFolder(job.input, job.target)) {
    return Error(Reason::kBadPath,
                 "the output is the input's own folder, whose models it would replace.\nName "
                 "another folder.");
  }
  if (IsModelName(job.target)) {
    return Error(Reason::kBadUsage, "the input is a folder, and the output ",
                 Quote(job.target.native()),
                 " names a model.\nName a folder as the output, or one model as the input.");
  }
  if (job.start.output().data_name().empty()) return absl::OkStatus();
  return Error(Reason::kBadUsage,
               "`data_name` is for one model. In a folder, data files are named as the input's.");
}

}  // namespace

std::filesystem::path PathOfVariant(const std::filesystem::path& model,
                                    const std::string& variant) {
  if (variant.empty()) return model;
  v1::OutputSettings own;
  own.set_base_name(model.filename().native());
  return model.parent_path() / SettingsOfVariant(own, variant).base_name();
}

absl::StatusOr<FolderPlan> PlanFolder(const Job& job) {
  const bool converts = job.start.task() == v1::TASK_UNSPECIFIED;
  if (converts) ABSL_RETURN_IF_ERROR(CheckOutputOfFolder(job));
  ABSL_ASSIGN_OR_RETURN(const Paths all, FindFolderFiles(job.input, job.target));
  Paths models;
  std::ranges::copy_if(all, std::back_inserter(models), IsModelName);
  ABSL_ASSIGN_OR_RETURN(const Paths chosen, Choose(models, job.only));
  FolderPlan plan;
  for (const std::filesystem::path& model : chosen) plan.models.push_back({model});
  if (!converts) return plan;

  ABSL_ASSIGN_OR_RETURN(const auto results, ResultsOf(chosen, job.start.variants()));
  std::set<std::filesystem::path> replaced;
  std::set<std::filesystem::path> needed;
  for (const std::filesystem::path& model : models) {
    const auto own = std::ranges::find(plan.models, model, &FolderPlan::Model::path);
    const absl::StatusOr<std::vector<ModelFile>> files = FindModelFiles(job.input / model);
    std::set<std::filesystem::path>& kind = results.contains(model) ? replaced : needed;
    kind.insert(model);
    if (own != plan.models.end()) {
      ABSL_RETURN_IF_ERROR(files.status());
      own->output = OutputOf(*files, job.start.output());
    }
    // One that is not chosen is carried along as it is, readable or not.
    for (size_t i = 1; files.ok() && i < files->size(); ++i) {
      kind.insert(model.parent_path() / (*files)[i].name);
    }
  }
  // Samples are often private, and the output is often served.
  std::set<std::filesystem::path> left_out;
  for (const Paths* paths : {&job.samples, &job.left_out}) {
    for (const std::filesystem::path& path : *paths) left_out.insert(PathWithin(job.input, path));
  }
  const auto is_left_out = [&](std::filesystem::path path) {
    while (!path.empty() && !left_out.contains(path)) path = path.parent_path();
    return !path.empty();
  };
  for (const std::filesystem::path& file : all) {
    if ((replaced.contains(file) || is_left_out(file)) && !needed.contains(file)) continue;
    const std::filesystem::path path = job.input / file;
    ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, StampOf(path));
    ABSL_RETURN_IF_ERROR(CheckStaysInFolder(path, job.input, job.input / chosen.front()));
    plan.carried.push_back({{file, path, stamp}, needed.contains(file)});
  }
  return plan;
}

}  // namespace onnxmill::client
