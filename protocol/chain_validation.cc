#include "protocol/chain_validation.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/size.h"
#include "base/text.h"

namespace onnxmill {
namespace {

std::string CanonicalName(std::string_view typed) {
  std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed));
  std::ranges::replace(name, '-', '_');
  return name;
}

absl::StatusOr<std::string> CanonicalValue(const v1::OptionInfo& info, const std::string& value) {
  const auto refuse = [&](std::string_view wanted) {
    return Error(Reason::kBadOption, info.key(), " must be ", wanted, ", not ", Quote(value), ".");
  };
  const std::string_view text = absl::StripAsciiWhitespace(value);
  switch (info.type()) {
    case v1::OPTION_TYPE_BOOL: {
      bool flag = false;
      if (!absl::SimpleAtob(text, &flag)) return refuse("true or false");
      return flag ? "true" : "false";
    }
    case v1::OPTION_TYPE_INT: {
      int64_t number = 0;
      if (!absl::SimpleAtoi(text, &number)) return refuse("a whole number");
      return absl::StrCat(number);
    }
    case v1::OPTION_TYPE_FLOAT: {
      double number = 0;
      if (!absl::SimpleAtod(text, &number) || !std::isfinite(number)) {
        return refuse("a number such as 0.98");
      }
      return std::format("{}", number);
    }
    case v1::OPTION_TYPE_SIZE: {
      const std::optional<uint64_t> bytes = ParseSize(text);
      if (!bytes) return refuse("a size such as 4096 or 64KiB");
      return absl::StrCat(*bytes);
    }
    default:
      return value;
  }
}

absl::StatusOr<std::string> Choice(const v1::OptionInfo& info, const std::string& value) {
  if (info.choices().empty()) return value;
  const std::vector<std::string> choices(info.choices().begin(), info.choices().end());
  std::string name = CanonicalName(value);
  if (std::ranges::count(choices, name) > 0) return name;
  if (choices.size() == 2) {
    return Error(Reason::kBadOption, info.key(), " must be ", choices[0], " or ", choices[1],
                 ", not ", Quote(value), ".");
  }
  return Error(Reason::kBadOption, info.key(), " cannot be ", Quote(value), ".\nDid you mean ",
               *NearestName(name, choices), "? The choices are: ", absl::StrJoin(choices, ", "),
               ".");
}

absl::Status UnknownOption(const v1::PassInfo& pass, std::string_view key) {
  std::vector<std::string> keys;
  for (const v1::OptionInfo& info : pass.options()) keys.push_back(info.key());
  const std::optional<std::string> nearest = NearestName(key, keys);
  return Error(Reason::kBadOption, "there is no option ", Quote(key), ".\n",
               nearest ? absl::StrCat("Did you mean ", *nearest,
                                      "? The options are: ", absl::StrJoin(keys, ", "), ".")
                       : "This pass takes no options.");
}

absl::StatusOr<v1::Pass> ValidatePass(const v1::Pass& pass, const v1::PassInfo& info) {
  v1::Pass result;
  result.set_name(info.name());
  const auto add = [&](const v1::OptionInfo& option, const std::string& value) -> absl::Status {
    v1::Option& added = *result.add_options();
    added.set_key(option.key());
    ABSL_ASSIGN_OR_RETURN(const std::string canonical, CanonicalValue(option, value));
    ABSL_ASSIGN_OR_RETURN(*added.mutable_value(), Choice(option, canonical));
    return absl::OkStatus();
  };

  absl::flat_hash_set<std::string> given;
  for (const v1::Option& option : pass.options()) {
    const std::string key = CanonicalName(option.key());
    const auto known = std::ranges::find(info.options(), key, &v1::OptionInfo::key);
    if (known == info.options().end()) return UnknownOption(info, key);
    if (!given.insert(key).second && !known->repeated()) {
      return Error(Reason::kBadOption, key, " is given twice, but takes one value.");
    }
    ABSL_RETURN_IF_ERROR(add(*known, option.value()));
  }
  for (const v1::OptionInfo& option : info.options()) {
    if (given.contains(option.key())) continue;
    if (option.required()) {
      return Error(Reason::kBadOption, option.key(), " is missing.\nWrite ", info.name(), "(",
                   option.key(), "=...). ", option.summary());
    }
    if (option.has_default_value()) ABSL_RETURN_IF_ERROR(add(option, option.default_value()));
  }
  return result;
}

}  // namespace

absl::StatusOr<const v1::PassInfo*> FindPassInfo(std::string_view name,
                                                 const v1::Capabilities& capabilities) {
  const std::string canonical = CanonicalName(name);
  std::vector<std::string> names;
  for (const v1::PassInfo& info : capabilities.passes()) {
    if (info.name() == canonical) return &info;
    names.push_back(info.name());
  }
  return Error(Reason::kUnknownPass, "there is no pass ", Quote(name), ".\nDid you mean ",
               NearestName(canonical, names).value_or("another"),
               "? `onnxmill passes` lists them all.");
}

absl::StatusOr<Chain> ValidateChain(const Chain& chain, const v1::Capabilities& capabilities) {
  Chain result;
  for (const v1::Pass& pass : chain) {
    ABSL_ASSIGN_OR_RETURN(const v1::PassInfo* info, FindPassInfo(pass.name(), capabilities));
    absl::StatusOr<v1::Pass> valid = ValidatePass(pass, *info);
    if (!valid.ok()) return WithContext(valid.status(), info->name());
    result.Add(*std::move(valid));
    if (info->must_be_last() && result.size() < chain.size()) {
      return Error(Reason::kBadUsage, "no pass can follow ", info->name(),
                   ", whose result is not standard ONNX.\nMove it to the end of the chain.");
    }
  }
  return result;
}

std::string WhatNeedsSamples(const v1::Pass& pass, const v1::Capabilities& capabilities) {
  const v1::PassInfo& info = **FindPassInfo(pass.name(), capabilities);
  if (info.needs_samples()) return info.name();
  for (const v1::Option& option : pass.options()) {
    const v1::OptionInfo& known =
        *std::ranges::find(info.options(), option.key(), &v1::OptionInfo::key);
    if (known.needs_samples() && option.value() != known.default_value()) {
      return absl::StrCat(info.name(), "(", option.key(), "=", option.value(), ")");
    }
  }
  return "";
}

bool RunsModel(const v1::Pass& pass, const v1::Capabilities& capabilities) {
  const v1::PassInfo& info = **FindPassInfo(pass.name(), capabilities);
  return !WhatNeedsSamples(pass, capabilities).empty() ||
         std::ranges::any_of(pass.options(), [&](const v1::Option& option) {
           const v1::OptionInfo& known =
               *std::ranges::find(info.options(), option.key(), &v1::OptionInfo::key);
           return known.runs_model() && option.value() != known.default_value();
         });
}

absl::Status CheckNeedsNoSamples(const Chain& chain, const v1::Capabilities& capabilities) {
  for (const v1::Pass& pass : chain) {
    if (const std::string what = WhatNeedsSamples(pass, capabilities); !what.empty()) {
      return Error(Reason::kBadUsage, what,
                   " has to see the model run on real inputs.\nGive some with `samples`.");
    }
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
