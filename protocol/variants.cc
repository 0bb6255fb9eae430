#include "protocol/variants.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "protocol/output_settings.h"

namespace onnxmill {
namespace {

constexpr size_t kMaxVariantNameBytes = 64;

absl::Status CheckVariant(const v1::Variant& variant) {
  const std::string& name = variant.name();
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
  if (name.empty() || name.size() > kMaxVariantNameBytes ||
      !std::ranges::all_of(name, is_allowed)) {
    return Error(Reason::kBadUsage, Quote(name), " cannot be the name of a variant.\nUse 1 to ",
                 kMaxVariantNameBytes, " letters, digits, _ and -: it goes into file names.");
  }
  if (variant.passes().empty()) {
    return Error(Reason::kBadUsage, "the variant ", Quote(name),
                 " has no passes, so it would be a copy of the output.\nGive it some.");
  }
  return absl::OkStatus();
}

// Whether the result that `settings` describe may have a data file of this name.
bool IsDataName(std::string_view name, const v1::OutputSettings& settings) {
  if (!absl::StartsWithIgnoreCase(name, settings.data_name())) return false;
  name.remove_prefix(settings.data_name().size());
  return name.empty() || (settings.max_data_file_bytes() > 0 && absl::ConsumePrefix(&name, "_") &&
                          std::ranges::all_of(name, absl::ascii_isdigit));
}

absl::Status CheckApart(const v1::OutputSettings& a, const v1::OutputSettings& b) {
  for (const std::string& name : {a.base_name(), a.data_name()}) {
    if (absl::EqualsIgnoreCase(name, b.base_name()) || IsDataName(name, b)) {
      return Error(Reason::kBadUsage, "two results would have a file named ", Quote(name),
                   ", in some letter case.\nGive the variants other names.");
    }
  }
  return absl::OkStatus();
}

std::string StemOf(const std::string& name) { return std::filesystem::path(name).stem(); }

}  // namespace

v1::OutputSettings SettingsOfVariant(v1::OutputSettings output, std::string_view variant) {
  const std::string stem = StemOf(output.base_name());
  for (std::string* name : {output.mutable_base_name(), output.mutable_data_name()}) {
    name->insert(name->starts_with(stem + ".") ? stem.size() : StemOf(*name).size(),
                 absl::StrCat("_", variant));
  }
  return output;
}

absl::StatusOr<std::vector<v1::OutputSettings>> SettingsOfResults(const v1::OutputSettings& output,
                                                                  const Variants& variants) {
  if (variants.size() > kMaxVariants) {
    return Error(Reason::kBadUsage, "a job may have ", kMaxVariants, " variants, and this has ",
                 variants.size(), ".\nSplit it into several jobs.");
  }
  std::vector<v1::OutputSettings> results(1);
  ABSL_ASSIGN_OR_RETURN(results.front(), ValidateOutputSettings(output));
  for (const v1::Variant& variant : variants) {
    ABSL_RETURN_IF_ERROR(CheckVariant(variant));
    ABSL_ASSIGN_OR_RETURN(v1::OutputSettings settings, ValidateOutputSettings(SettingsOfVariant(
                                                           results.front(), variant.name())));
    for (const v1::OutputSettings& other : results) {
      ABSL_RETURN_IF_ERROR(CheckApart(settings, other));
      ABSL_RETURN_IF_ERROR(CheckApart(other, settings));
    }
    results.push_back(std::move(settings));
  }
  return results;
}

absl::Status TakeVariants(Chain& chain, Variants& variants) {
  Chain* current = &chain;
  for (const v1::Pass& pass : std::exchange(chain, {})) {
    if (!absl::EqualsIgnoreCase(pass.name(), "variant")) {
      *current->Add() = pass;
      continue;
    }
    if (pass.options_size() != 1 || !absl::EqualsIgnoreCase(pass.options(0).key(), "name")) {
      return Error(Reason::kBadUsage, "a variant takes only its name, as in variant(name=fp16).");
    }
    v1::Variant& variant = *variants.Add();
    variant.set_name(pass.options(0).value());
    current = variant.mutable_passes();
  }
  return absl::OkStatus();
}

Chain WholeChain(Chain chain, const v1::Variant& variant) {
  chain.MergeFrom(variant.passes());
  return chain;
}

std::vector<std::string> WarningsOf(const v1::Report& report) {
  std::vector<std::string> warnings(report.warnings().begin(), report.warnings().end());
  const std::set<std::string> shared(warnings.begin(), warnings.end());
  for (const v1::Report& variant : report.variants()) {
    for (const std::string& warning : variant.warnings()) {
      if (shared.contains(warning)) continue;
      warnings.push_back(absl::StrCat("variant ", Quote(variant.variant()), ": ", warning));
    }
  }
  return warnings;
}

absl::Status OfVariant(const absl::Status& error, std::string_view variant) {
  if (error.ok() || variant.empty()) return error;
  return WithContext(error, absl::StrCat("variant ", Quote(variant)));
}

}  // namespace onnxmill
