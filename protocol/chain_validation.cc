#include "protocol/chain_validation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/size.h"
#include "base/text.h"

namespace onnxmill {
namespace {

std::string CanonicalName(std::string_view typed) {
  std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed));
  std::ranges::replace(name, '-', '_');
  return name;
}

bool IsNumber(std::string_view text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number);
}

// What other tools, and people, call the job of a pass.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"to_float16", "fp16 f16 half to_fp16 to_half convert_float_to_float16"},
    {"to_bfloat16", "bf16 to_bf16"},
    {"to_float32", "fp32 f32 float to_fp32"},
    {"quantize_dynamic", "int8 uint8 q8 quantize quantise quant dynamic_quantization"},
    {"quantize_static", "qdq ptq calibrate static_quantization"},
    {"quantize_weights", "int4 q4 4bit q4f16 gptq matmul_nbits"},
    {"simplify", "onnxsim sim onnxslim slim"},
    {"optimize", "optimise auto tune"},
    {"convert_opset", "opset version_converter convert_version"},
});

bool IsOtherName(std::string_view name, std::string_view pass) {
  return std::ranges::any_of(kOtherNames, [&](const auto& row) {
    const std::vector<std::string_view> names = absl::StrSplit(row.second, ' ');
    return row.first == pass && std::ranges::count(names, name) > 0;
  });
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
        return refuse(info.key().starts_with("min_") ? "a number such as 0.98"
                                                     : "a number such as 0.01");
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

// input=x:1,3,224 is read as an option and the keys 3 and 224. `number` is the first of those.
absl::Status SizesWithCommas(const v1::Pass& pass, int number) {
  const v1::Option& start = pass.options(number - 1);
  std::string value = start.value();
  for (; number < pass.options_size() && IsNumber(pass.options(number).key()); ++number) {
    absl::StrAppend(&value, "x", pass.options(number).key());
  }
  return Error(Reason::kBadOption, "a comma ends the value of an option.\nWrite ",
               Shorten(Printable(absl::StrCat(start.key(), "=", value)), 300),
               ", or put the value in quotes.");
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
  for (int i = 0; i < pass.options_size(); ++i) {
    const v1::Option& option = pass.options(i);
    if (i > 0 && IsNumber(option.key()) && absl::StrContains(pass.options(i - 1).value(), ':')) {
      return SizesWithCommas(pass, i);
    }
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

// The first that has this property, and another value than its default.
const v1::Option* OptionThat(bool (v1::OptionInfo::*property)() const, const v1::Pass& pass,
                             const v1::PassInfo& info) {
  for (const v1::Option& option : pass.options()) {
    const v1::OptionInfo& known =
        *std::ranges::find(info.options(), option.key(), &v1::OptionInfo::key);
    if ((known.*property)() && option.value() != known.default_value()) return &option;
  }
  return nullptr;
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
  return Error(
      Reason::kUnknownPass, "there is no pass ", Quote(name), ".\nDid you mean ",
      PassCalled(name, capabilities).value_or(NearestName(canonical, names).value_or("another")),
      "? `onnxmill passes` lists them all.");
}

std::optional<std::string> PassCalled(std::string_view name, const v1::Capabilities& capabilities) {
  const std::string canonical = CanonicalName(name);
  for (const v1::PassInfo& info : capabilities.passes()) {
    if (info.name() == canonical || IsOtherName(canonical, info.name())) return info.name();
  }
  return std::nullopt;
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
  const v1::Option* option = OptionThat(&v1::OptionInfo::needs_samples, pass, info);
  if (option == nullptr) return "";
  return absl::StrCat(info.name(), "(", option->key(), "=", option->value(), ")");
}

bool RunsModel(const v1::Pass& pass, const v1::Capabilities& capabilities) {
  const v1::PassInfo& info = **FindPassInfo(pass.name(), capabilities);
  return !WhatNeedsSamples(pass, capabilities).empty() ||
         OptionThat(&v1::OptionInfo::runs_model, pass, info) != nullptr;
}

bool IsLossy(const v1::Pass& pass, const v1::Capabilities& capabilities) {
  const v1::PassInfo& info = **FindPassInfo(pass.name(), capabilities);
  return info.is_lossy() || OptionThat(&v1::OptionInfo::is_lossy, pass, info) != nullptr;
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
