#include "tests/support/pass_harness.h"

#include <algorithm>
#include <array>

#include "onnx/checker.h"
#include "tests/support/jobs.h"
#include "tests/support/runtime.h"

namespace onnxmill {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Matcher;
using ::testing::Pair;
using ::testing::ResultOf;

namespace {

bool HasIntegerInput(const std::filesystem::path& model) {
  return std::ranges::any_of(
      LoadModel(model).graph().input(), [](const onnx::ValueInfoProto& input) {
        const std::optional<DataType> type = ToDataType(input.type().tensor_type().elem_type());
        return type && IsInteger(*type);
      });
}

void ExpectSameOutputs(const std::filesystem::path& input, const std::filesystem::path& output,
                       const Checks& checks) {
  // An integer input may be an index or a size, so the original decides which of these it takes.
  static constexpr auto kIntegers = std::to_array<std::pair<int, int>>({{-99, 99}, {2, 9}, {0, 1}});
  for (const unsigned seed : {1, 2}) {
    std::optional<RuntimeSettings> taken;
    absl::Status refusal;
    for (const std::pair<int, int>& integers : kIntegers) {
      const RuntimeSettings settings = {seed, checks.dynamic_size, integers};
      const absl::StatusOr<RuntimeOutputs> expected = RunInRuntime(input, settings);
      refusal.Update(expected.status());
      if (!expected.ok()) continue;
      EXPECT_TRUE(SameOutputs(Must(RunInRuntime(output, settings)), *expected, checks.tolerance))
          << "seed " << seed << ", integers from " << integers.first;
      taken = settings;
      if (!HasIntegerInput(input)) break;
    }
    ASSERT_TRUE(taken) << refusal;
    // The optimizer may round differently, so all that is asked of it is to take the result.
    taken->optimized = true;
    if (const absl::Status optimized = RunInRuntime(output, *taken).status(); !optimized.ok()) {
      EXPECT_FALSE(RunInRuntime(input, *taken).ok()) << "with the optimizer on: " << optimized;
    }
  }
}

}  // namespace

void PrintTo(const PassRun& run, std::ostream* out) {
  if (!run.status.ok()) {
    *out << run.status;
    return;
  }
  *out << '\n'
       << GraphText(run.model).substr(0, 4000) << '\n'
       << ::testing::PrintToString(run.counters) << ::testing::PrintToString(run.warnings);
}

PassRun RunPass(std::string_view chain, const onnx::ModelProto& model, const Checks& checks) {
  const Sandbox sandbox;
  const auto input = sandbox.Write("input.onnx", model.SerializeAsString());
  const auto output = sandbox / "output.onnx";
  const absl::StatusOr<v1::Report> report = ConvertFile(input, output, {chain});
  if (!report.ok()) return {report.status()};

  PassRun run = {.model = LoadModel(output)};
  run.warnings.assign(report->warnings().begin(), report->warnings().end());
  for (const v1::PassReport& pass : report->passes()) {
    run.changed |= pass.changed();
    for (const auto& [name, count] : pass.counters()) run.counters[name] += count;
  }
  if (!run.changed) {
    Must(ConvertFile(input, sandbox / "copy.onnx"));
    EXPECT_TRUE(sandbox.Read("copy.onnx") == sandbox.Read("output.onnx")) << "an uncounted change";
  }
  if (checks.valid) EXPECT_NO_THROW(onnx::checker::check_model(run.model, true));
  if (checks.same_outputs) ExpectSameOutputs(input, output, checks);
  if (checks.idempotent) {
    Must(ConvertFile(output, sandbox / "again.onnx", {chain}));
    EXPECT_TRUE(sandbox.Read("again.onnx") == sandbox.Read("output.onnx"))
        << "a second run gives\n"
        << GraphText(LoadModel(sandbox / "again.onnx"));
  }
  return run;
}

PassRun RunPass(std::string_view chain, std::string_view text, const Checks& checks) {
  return RunPass(chain, ParseModel(text), checks);
}

Matcher<const PassRun&> IsUnchanged() {
  return AllOf(Field("status", &PassRun::status, absl::OkStatus()),
               Field("changed", &PassRun::changed, false));
}

Matcher<const PassRun&> Gives(std::string_view text) {
  return AllOf(Field("changed", &PassRun::changed, true),
               ResultOf([](const PassRun& run) { return GraphText(run.model); },
                        GraphText(ParseModel(text))));
}

Matcher<const PassRun&> Counts(std::string_view counter, int64_t count) {
  return Field("counters", &PassRun::counters, Contains(Pair(std::string(counter), count)));
}

Matcher<const PassRun&> Warns(std::string_view text) {
  return Field("warnings", &PassRun::warnings, Contains(HasSubstr(std::string(text))));
}

std::vector<std::string> OpTypes(const onnx::GraphProto& graph) {
  std::vector<std::string> types;
  for (const onnx::NodeProto& node : graph.node()) types.push_back(node.op_type());
  return types;
}

}  // namespace onnxmill
