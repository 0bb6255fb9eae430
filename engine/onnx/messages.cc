#include "engine/onnx/messages.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "base/text.h"
#include "re2/re2.h"

namespace onnxmill {
namespace {

constexpr size_t kMaxLineBytes = 600;

// Each is applied everywhere, in this order.
constexpr auto kRewordings = std::to_array<std::pair<const char*, const char*>>({
    {R"(\[\w+Error\] |Inference error\(s\): |\S+:\d+: \w+: Assertion `.*?` failed[:.] ?)", ""},
    {R"(\(op_type:(\S+), node name: the one that makes (.*?)\): )",
     R"(the \1 node that makes "\2": )"},
    {R"(\(op_type:(\S+), node name: (.*?)\): )", R"(\1 node "\2": )"},
    {R"(\(op_type:(\S+)\): )", R"(a \1 node: )"},
    {R"( ==> Context: Bad node spec for node\. Name: OpType: (\S+))", R"( (in a \1 node))"},
    {R"( ==> Context: Bad node spec for node\. Name: (.*?) OpType: (\S+))",
     R"( (in \2 node "\1"))"},
    {R"(Inferred shape and existing shape differ in dimension (\d+): \((\S+)\) vs \((\S+)\))",
     R"(axis \1 of its result has the size \2, and is declared with \3)"},
    {R"(Inferred shape and existing shape differ in rank: \((\d+)\) vs \((\d+)\))",
     R"(its result has the rank \1, and is declared with \2)"},
    {R"(Inferred elem type differs from existing elem type: \(\w+\) vs \(\w+\))",
     "its result has another type than it is declared with"},
    {R"((\S+) typestr: \S+, has unsupported type: (\S+))", R"(its \1 cannot be a \2)"},
    {R"((\S+) has inconsistent type (\S+))",
     R"(its \1 is a \2, where its other values call for another type)"},
    {R"(Field '(type|shape)' of '\w+' is required but missing)",
     R"(an input or output is declared without a \1)"},
    {R"(Nodes in a graph must be topologically sorted, however input '(.*?)' of node:.*is not output of any previous nodes)",
     R"(a node reads "\1", which nothing defines)"},
    {R"(No opset import for domain '?([^\s']*)'?)", R"(the domain "\1" is not imported)"},
});

}  // namespace

std::string InPlainWords(std::string_view message) {
  std::string line(message);
  std::ranges::replace(line, '\n', ' ');
  absl::RemoveExtraAsciiWhitespace(&line);
  line = Printable(line);
  static const absl::NoDestructor<std::deque<RE2>> kPatterns([] {
    std::deque<RE2> patterns;
    for (const auto& rewording : kRewordings) patterns.emplace_back(rewording.first);
    return patterns;
  }());
  for (size_t i = 0; i < kRewordings.size(); ++i) {
    RE2::GlobalReplace(&line, (*kPatterns)[i], kRewordings[i].second);
  }
  return Shorten(line, kMaxLineBytes);
}

}  // namespace onnxmill
