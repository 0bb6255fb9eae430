#include "protocol/chain_parser.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "simdutf.h"

namespace onnxmill {
namespace {

class ChainParser {
 public:
  ChainParser(std::string_view text, bool has_lines)
      : text_(text), rest_(text), has_lines_(has_lines) {}

  absl::StatusOr<Chain> Parse() {
    Chain chain;
    while (!AtEnd()) {
      v1::Pass& pass = *chain.Add();
      ABSL_ASSIGN_OR_RETURN(*pass.mutable_name(), Word("the name of a pass"));
      if (Take("(")) ABSL_RETURN_IF_ERROR(Options(pass));
      if (!TakeSeparator() && !AtEnd()) return Expected("a comma between passes");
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
      if (!TakeSeparator() && !rest_.starts_with(')')) {
        return Expected("a comma or \")\" (put quotes around a value that has either)");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Value() {
    std::string_view plain = rest_.substr(0, rest_.find_first_of(has_lines_ ? ",()\n" : ",()"));
    if (has_lines_) plain = plain.substr(0, std::min(plain.find(" #"), plain.find("\t#")));
    const std::string_view value = absl::StripAsciiWhitespace(plain);
    if (value.starts_with('"') && Take("\"")) return Quoted('"');
    if (value.starts_with('\'') && Take("'")) return Quoted('\'');
    Advance(plain.size());
    return std::string(value);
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
    begins_line_ = false;
    return taken;
  }

  void SkipSpace() {
    while (!rest_.empty()) {
      if (has_lines_ && rest_.front() == '#') {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      } else if (absl::ascii_isspace(rest_.front())) {
        begins_line_ |= has_lines_ && rest_.front() == '\n';
        rest_.remove_prefix(1);
      } else {
        return;
      }
    }
  }

  bool Take(std::string_view token) {
    SkipSpace();
    return rest_.starts_with(token) && !Advance(token.size()).empty();
  }

  bool TakeSeparator() { return Take(",") || begins_line_; }

  bool AtEnd() {
    SkipSpace();
    return rest_.empty();
  }

  absl::Status Expected(std::string_view what) const {
    const std::string_view shown = has_lines_ ? rest_.substr(0, rest_.find('\n')) : rest_;
    std::string place = rest_.empty() ? "its end" : Quote(shown);
    if (has_lines_ && !rest_.empty()) {
      absl::StrAppend(&place, ", in line ", 1 + std::count(text_.begin(), rest_.begin(), '\n'));
    }
    return Error(Reason::kBadUsage, "the chain needs ", what, " at ", place,
                 ".\nA chain reads like this: infer_shapes, compress_weights(min_bytes=1KiB)");
  }

  std::string_view text_;
  std::string_view rest_;
  bool has_lines_;
  bool begins_line_ = false;  // Whether the next token is the first of its line.
};

absl::Status NotUtf8() { return Error(Reason::kBadUsage, "the chain is not valid UTF-8."); }

// Windows's editors and shells write UTF-16, and put a mark before UTF-8 too.
absl::StatusOr<std::string> Decoded(std::string_view content) {
  const simdutf::encoding_type encoding = simdutf::BOM::check_bom(content.data(), content.size());
  content.remove_prefix(simdutf::BOM::bom_byte_size(encoding));
  if (encoding != simdutf::UTF16_LE && encoding != simdutf::UTF16_BE) return std::string(content);
  const std::span units(reinterpret_cast<const char16_t*>(content.data()), content.size() / 2);
  std::string text(3 * units.size(), '\0');
  const simdutf::result result = encoding == simdutf::UTF16_LE
                                     ? simdutf::convert_utf16le_to_utf8_with_errors(units, text)
                                     : simdutf::convert_utf16be_to_utf8_with_errors(units, text);
  if (result.error != simdutf::SUCCESS || content.size() % 2 != 0) return NotUtf8();
  return text.substr(0, result.count);
}

void AppendOption(std::string* text, const v1::Option& option) {
  const std::string& value = option.value();
  const bool is_plain =
      !value.empty() && value.find_first_of(",()#\"' \t\n\v\f\r") == std::string::npos;
  absl::StrAppend(text, option.key(), "=",
                  is_plain
                      ? value
                      : "\"" + absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}) + "\"");
}

}  // namespace

absl::StatusOr<Chain> ParseChain(std::string_view text) {
  if (!IsUtf8(text)) return NotUtf8();
  return ChainParser(text, /*has_lines=*/false).Parse();
}

absl::StatusOr<Chain> ParseChainFile(std::string_view content) {
  ABSL_ASSIGN_OR_RETURN(std::string text, Decoded(content));
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  ABSL_ASSIGN_OR_RETURN(Chain chain, ChainParser(text, /*has_lines=*/true).Parse());
  // A comment may be in any encoding.
  if (!IsUtf8(FormatChain(chain))) return NotUtf8();
  if (!chain.empty()) return chain;
  return Error(Reason::kBadUsage,
               "the chain needs a pass, and the file has none.\nTo copy a model, give no chain.");
}

std::string FormatChain(const Chain& chain) {
  return absl::StrJoin(chain, ", ", [](std::string* text, const v1::Pass& pass) {
    absl::StrAppend(text, pass.name());
    if (pass.options().empty()) return;
    absl::StrAppend(text, "(", absl::StrJoin(pass.options(), ", ", AppendOption), ")");
  });
}

}  // namespace onnxmill
