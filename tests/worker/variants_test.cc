#include "protocol/variants.h"

#include <array>
#include <fstream>
#include <map>
#include <random>

#include "protocol/message_parts.h"
#include "tests/support/random_graph.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class VariantsTest : public VerifierTest {
 protected:
  void AddVariant(const std::string& name, std::string_view chain) {
    v1::Variant& variant = *more_.mutable_start()->add_variants();
    variant.set_name(name);
    *variant.mutable_passes() = Must(ParseChain(chain));
  }

  // Holds each result to what a job of its own gives: the files, and the report but for its times.
  v1::Report ExpectLikeJobsOfTheirOwn(const onnx::ModelProto& model, const std::string& chain,
                                      v1::ExternalData layout = v1::EXTERNAL_DATA_AUTO) {
    v1::Report report =
        Must(Convert(model, {.chain = chain, .external_data = layout, .more = more_}));
    worker::v1::Job alone = more_;
    alone.mutable_start()->clear_variants();
    for (int i = 0; i <= more_.start().variants_size(); ++i) {
      const v1::Variant variant = i > 0 ? more_.start().variants(i - 1) : v1::Variant();
      const std::string name = i > 0 ? "model_" + variant.name() + ".onnx" : "model.onnx";
      const std::string whole = FormatChain(WholeChain(Must(ParseChain(chain)), variant));
      SCOPED_TRACE(whole);
      const Sandbox own;
      const v1::Report expected =
          Must(ConvertFile(input(), own.Folder("out") / name,
                           {.chain = whole, .external_data = layout, .more = alone}));
      for (const std::string& file : own.List("out")) {
        EXPECT_TRUE(own.Read("out/" + file) == sandbox_.Read("out/" + file)) << file;
      }
      EXPECT_EQ(Essence(i > 0 ? report.variants(i - 1) : report), Essence(expected));
    }
    return report;
  }

  // How often each pass starts, and how often a run over the samples does.
  std::map<std::string, int> CountStarts(const onnx::ModelProto& model, std::string_view chain) {
    // Models run in another process.
    const auto log = sandbox_.Write("starts", "");
    const auto note = [&](const v1::Progress& now) {
      std::ofstream file(log, std::ios::app);
      if (now.has_run() && now.stage() == v1::STAGE_VERIFYING) file << "run\n";
      if (now.stage() == v1::STAGE_READING) file << "read\n";
      if (now.stage() == v1::STAGE_PASS && !now.has_run() && now.bytes_total() == 0) {
        file << now.pass() << '\n';
      }
    };
    Must(Convert(model, {.chain = chain, .more = more_, .on_progress = note}));
    std::map<std::string, int> counts;
    std::ifstream file(log);
    for (std::string word; file >> word;) ++counts[word];
    return counts;
  }

 private:
  static std::string Essence(const v1::Report& report) {
    std::string text = absl::StrCat(report.chain(), " ", report.output().bytes(), " ",
                                    report.passes_size(), " ", report.verification().verdict());
    for (const auto& output : report.verification().outputs()) {
      absl::StrAppend(&text, " ", output.name(), " ", output.rms_error());
    }
    for (const auto& [name, size] :
         std::map(report.verification().dims().begin(), report.verification().dims().end())) {
      absl::StrAppend(&text, " ", name, "=", size);
    }
    return text;
  }
};

TEST_F(VariantsTest, EachHasTheBytesOfAJobOfItsOwn) {
  constexpr std::array kChains = {"check",
                                  "simplify",
                                  "to_float16",
                                  "infer_shapes",
                                  "name_nodes",
                                  "inline_functions",
                                  "compress_weights",
                                  "convert_opset(version=21), quantize_weights",
                                  "fix_shapes(input=x:1x16)",
                                  "eliminate_dead_nodes, eliminate_unused_input"};
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    const auto draw = [&] { return kChains[random() % kChains.size()]; };
    more_.Clear();
    for (const char* name : {"a", "b", "c"}) AddVariant(name, draw());
    ExpectLikeJobsOfTheirOwn(RandomGraph(seed), seed % 5 == 0 ? "" : draw(),
                             seed % 2 == 0 ? v1::EXTERNAL_DATA_AUTO : v1::EXTERNAL_DATA_ALWAYS);
  }
}

TEST_F(VariantsTest, SoHasOneOfAnInputThatNeedsRepairs) {
  onnx::ModelProto model = MatMulChain(2, 32);
  model.mutable_opset_import(0)->set_domain("ai.onnx");
  *model.mutable_graph()->add_initializer() = model.graph().initializer(0);
  onnx::ValueInfoProto& stale = *model.mutable_graph()->add_value_info() = model.graph().input(0);
  stale.set_name(model.graph().node(0).output(0));
  stale.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(1)->set_dim_value(7);
  AddNoise(2, {1, 32});
  AddVariant("calibrated", "quantize_static");
  AddVariant("clean", "eliminate_unused_value_info");
  AddVariant("half", "to_float16");
  ExpectLikeJobsOfTheirOwn(model, "");
  ExpectLikeJobsOfTheirOwn(model, "name_nodes");
}

TEST_F(VariantsTest, EachGetsTheVerdictOfAJobOfItsOwn) {
  more_.mutable_start()->mutable_verify();
  AddVariant("half", "to_float16");
  AddVariant("fixed", "fix_shapes(input=x:3x16)");
  AddVariant("renamed", "rename(from=x, to=image)");
  const v1::Report report = ExpectLikeJobsOfTheirOwn(RandomGraph(1), "simplify");
  for (const v1::Report& variant : report.variants()) EXPECT_THAT(variant.verification(), Passes());
}

TEST_F(VariantsTest, WhatTheyShareIsDoneOnce) {
  more_.mutable_start()->mutable_verify();
  AddNoise(5, {1, 32});
  const int runs_for_one = CountStarts(MatMulChain(2, 32), "simplify")["run"];
  AddVariant("a", "name_nodes");
  AddVariant("b", "quantize_static");
  std::map<std::string, int> counts = CountStarts(MatMulChain(2, 32), "simplify");
  EXPECT_EQ(counts["read"], 1);
  EXPECT_EQ(counts["simplify"], 1);
  // Each further result takes the samples with the optimizer and without, and is timed in turns
  // with the original.
  EXPECT_EQ(counts["run"], runs_for_one + (2 * ((2 * 5) + 2)));
}

TEST_F(VariantsTest, OneThatFailsIsNamedAndNothingIsWritten) {
  AddVariant("good", "name_nodes");
  AddVariant("bad", "extract(output=absent)");
  EXPECT_THAT(Convert(MatMulChain(2, 32), {.more = more_}),
              Fails(Reason::kCannotConvert, "variant \"bad\": extract: "));

  more_.mutable_start()->mutable_variants()->RemoveLast();
  AddVariant("coarse", "to_float16");
  limits().set_max_error(1e-7);
  const absl::Status status = Convert(MatMulChain(2, 32), {.more = more_}).status();
  EXPECT_THAT(status, Fails(Reason::kOutputsDiffer, "variant \"coarse\": "));
  EXPECT_THAT(ReportOf(status).value_or(v1::Report()).variants(0).verification(), Passes());
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(VariantsTest, TheLimitOnOutputCountsThemAll) {
  more_.mutable_limits()->set_max_output_bytes(12'000);
  Must(Convert(MatMulChain(2, 32), {.more = more_}));
  AddVariant("a", "name_nodes");
  EXPECT_THAT(Convert(MatMulChain(2, 32), {.more = more_}),
              Fails(Reason::kLimitExceeded, "output"));
}

TEST_F(VariantsTest, BadAndCollidingNamesAreRefused) {
  const auto settings_for = [&](const std::vector<std::string>& names,
                                std::string_view output = "") {
    more_.mutable_start()->clear_variants();
    for (const std::string& name : names) AddVariant(name, "check");
    v1::OutputSettings settings;
    settings.set_data_name(output);
    settings.set_max_data_file_bytes(1);
    return SettingsOfResults(settings, more_.start().variants()).status();
  };
  for (const std::string& name :
       std::vector<std::string>{"", "a/b", "a.b", "é", std::string(65, 'a')}) {
    EXPECT_THAT(settings_for({name}), Fails(Reason::kBadUsage, "cannot be the name"));
  }
  EXPECT_THAT(settings_for({"q8", "Q8"}), Fails(Reason::kBadUsage, "two results"));
  EXPECT_THAT(settings_for({"1"}, "w"), Fails(Reason::kBadUsage, "\"w_1\""));
  EXPECT_THAT(settings_for({"q", "q_2"}, "w"), Fails(Reason::kBadUsage, "\"w_q_2\""));
  EXPECT_EQ(settings_for({"1", "q", "q_2"}), absl::OkStatus());
  EXPECT_THAT(settings_for(std::vector<std::string>(33, "a")), Fails(Reason::kBadUsage, "32"));
}

TEST(ReportParts, GiveEachVariantItsOwn) {
  v1::Report report;
  report.set_chain(std::string(300'000, 'c'));
  for (const char* name : {"a", "b"}) {
    v1::Report& variant = *report.add_variants();
    variant.set_variant(name);
    for (int i = 0; i < 2000; ++i) variant.add_warnings(std::string(500, *name));
  }
  v1::Report joined;
  std::vector<std::string> owners;
  for (const v1::Report& part : SplitReport(report)) {
    EXPECT_LT(part.ByteSizeLong(), 400'000);
    if (owners.empty() || owners.back() != part.variant()) owners.push_back(part.variant());
    AddReportPart(part, joined);
  }
  EXPECT_THAT(owners, ElementsAre("", "a", "b"));
  EXPECT_TRUE(joined.SerializeAsString() == report.SerializeAsString());
}

}  // namespace
}  // namespace onnxmill
