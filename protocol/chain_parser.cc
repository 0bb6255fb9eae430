#include "protocol/chain_parser.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace onnxmill {
namespace {

class ChainParser {
 public:
  explicit ChainParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<Chain> Parse() {
    Chain chain;
    while (!AtEnd()) {
      v1::Pass& pass = *chain.Add();
      ABSL_ASSIGN_OR_RETURN(*pass.mutable_name(), Word("the name of a pass"));
      if (Take("(")) ABSL_RETURN_IF_ERROR(Options(pass));
      if (!Take(",") && !AtEnd()) return Expected("a comma between passes");
    }
    return chain;
  }

 private:
  absl::Status Options(v1::Pass& pass) {
    while (!Take(")")) {
      v1::Option& option = *pass.add_options();
      ABSL_ASSIGN_OR_RETURN(*option.mutable_key(), Word("an option as key=value, or \")\""));
      option.set_value("true");
      if (Take("=")) {
        ABSL_ASSIGN_OR_RETURN(*option.mutable_value(), Value());
      }
      if (!Take(",") && !rest_.starts_with(')')) {
        return Expected("a comma or \")\" (put quotes around a value that has either)");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Value() {
    if (Take("\"")) return Quoted('"');
    if (Take("'")) return Quoted('\'');
    const std::string_view value = Advance(rest_.find_first_of(",()"));
    return std::string(absl::StripAsciiWhitespace(value));
  }

  absl::StatusOr<std::string> Quoted(char quote) {
    std::string value;
    for (size_t i = 0; i < rest_.size(); ++i) {
      if (rest_[i] == quote) {
        Advance(i + 1);
        return value;
      }
      const bool escapes = rest_[i] == '\\' && i + 1 < rest_.size() &&
                           (rest_[i + 1] == quote || rest_[i + 1] == '\\');
      value += rest_[escapes ? ++i : i];
    }
    return Expected("a value that ends with a quote");
  }

  absl::StatusOr<std::string> Word(std::string_view what) {
    SkipSpace();
    const auto* end = std::ranges::find_if_not(
        rest_, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; });
    if (end == rest_.begin()) return Expected(what);
    return std::string(Advance(end - rest_.begin()));
  }

  std::string_view Advance(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool Take(std::string_view token) {
    SkipSpace();
    return absl::ConsumePrefix(&rest_, token);
  }

  bool AtEnd() {
    SkipSpace();
    return rest_.empty();
  }

  absl::Status Expected(std::string_view what) const {
    return Error(Reason::kBadUsage, "the chain needs ", what, " at ",
                 rest_.empty() ? "its end" : Quote(rest_),
                 ".\nA chain reads like this: infer_shapes, compress_weights(min_bytes=1KiB)");
  }

  std::string_view rest_;
};

}  // namespace

absl::StatusOr<Chain> ParseChain(std::string_view text) {
  if (!IsUtf8(text)) return Error(Reason::kBadUsage, "the chain is not valid UTF-8.");
  return ChainParser(text).Parse();
}

}  // namespace onnxmill
