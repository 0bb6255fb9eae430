#include "engine/samples/roles.h"

#include <tuple>

#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Roles, AnInputHasItsRoleByWholeWordsAndItsType) {
  using enum DataType;
  for (const auto& [name, type, role] : std::vector<std::tuple<std::string, DataType, v1::Role>>{
           {"attention_mask", kInt64, v1::ROLE_MASK},
           {"attentionMask", kInt64, v1::ROLE_MASK},
           {"ATTENTION-MASK:0", kFloat, v1::ROLE_MASK},
           {"masked_image", kFloat, v1::ROLE_UNSPECIFIED},
           {"past_key_values.0.key", kFloat, v1::ROLE_CACHE},
           {"past_values_0", kFloat, v1::ROLE_CACHE},
           {"past_3", kFloat, v1::ROLE_CACHE},
           {"past_values_of_sales", kFloat, v1::ROLE_UNSPECIFIED},
           {"pasta", kFloat, v1::ROLE_UNSPECIFIED},
           {"position_ids", kInt64, v1::ROLE_POSITIONS},
           {"positions", kFloat, v1::ROLE_UNSPECIFIED},
           {"composition", kInt64, v1::ROLE_UNSPECIFIED},
           {"token_type_ids", kInt64, v1::ROLE_TOKEN_TYPES},
           {"input_ids", kInt64, v1::ROLE_TOKENS},
           {"grids", kInt64, v1::ROLE_UNSPECIFIED},
           {"state", kFloat, v1::ROLE_STATE},
           {"estate", kFloat, v1::ROLE_UNSPECIFIED},
           {"encoder_hidden_states", kFloat, v1::ROLE_FEATURES}}) {
    EXPECT_EQ(RoleOf({.name = name, .type = type}), role) << name;
  }
}

TEST_F(VerifierTest, AnOutputIsACacheIfItsNameOrItsNodeTiesItToAnInput) {
  const std::string_view text = R"(
      g (float[1,4] x, float[1,4] "past_key_values.0.key", float[1,4] "past_key_values.1.key", float[1,4] state)
          => (float[1,4] "present.0.key", float[2,4] grown, float[1,4] stateN, float[1,4] "present.2.key", float[1,4] logits) {
        "present.0.key" = Add(x, "past_key_values.0.key")  grown = Concat <axis = 0> ("past_key_values.1.key", x)
        stateN = Add(state, x)  "present.2.key" = Neg(x)  logits = Abs(x) })";
  const v1::Verification found = CompareText(text, text);
  std::map<std::string, std::string> fed;
  for (const v1::OutputComparison& output : found.outputs()) {
    if (!output.fed_to().empty()) fed[output.name()] = output.fed_to();
  }
  EXPECT_EQ(fed, (std::map<std::string, std::string>{{"present.0.key", "past_key_values.0.key"},
                                                     {"grown", "past_key_values.1.key"},
                                                     {"stateN", "state"}}));
}

TEST_F(VerifierTest, AnInputIsNoMaskByAPartOfItsName) {
  const auto model = [](std::string_view name, std::string_view op) {
    return absl::StrCat("g (float[8] ", name, ") => (float[8] y) { y = ", op, "(", name, ") }");
  };
  EXPECT_THAT(CompareText(model("masked_image", "Identity"), model("masked_image", "Abs")),
              HasVerdict(v1::VERDICT_DIFFERS, ""));
  EXPECT_THAT(CompareText(model("image_mask", "Identity"), model("image_mask", "Abs")), Passes());
}

TEST_F(VerifierTest, AnOutputThatNoInputTakesBackDecidesWhateverItsName) {
  for (const char* name : {"object_present", "cache_hit", "present_key"}) {
    const auto model = [&](std::string_view op) {
      return absl::StrCat("g (float[8] x) => (float[8] ", name, ", float[8] y) { ", name, " = ", op,
                          "(x)  y = Tanh(x) }");
    };
    EXPECT_THAT(CompareText(model("Neg"), model("Abs")), HasVerdict(v1::VERDICT_DIFFERS, name));
  }
}

TEST_F(VerifierTest, ACacheDecidesUnlessOtherOutputsAreNamed) {
  const auto decoder = [](std::string_view op) {
    return ParseModel(absl::StrCat(
        "g (float[8] x, float[8] past_key) => (float[8] present_key, float[8] y) { present_key = ",
        op, "(x)  y = Tanh(x) }"));
  };
  EXPECT_THAT(Must(Compare(decoder("Neg"), decoder("Abs"))),
              HasVerdict(v1::VERDICT_DIFFERS, "present_key"));
  more_.mutable_start()->mutable_verify()->add_outputs("y");
  const v1::Verification found = Must(Compare(decoder("Neg"), decoder("Abs")));
  EXPECT_THAT(found, Passes());
  EXPECT_EQ(found.outputs(0).name(), "y");
  EXPECT_EQ(found.outputs(1).verdict(), v1::VERDICT_DIFFERS);
  EXPECT_EQ(found.outputs(1).role(), v1::ROLE_CACHE);
  EXPECT_EQ(found.outputs(1).fed_to(), "past_key");
  EXPECT_EQ(found.input_roles().at("past_key"), v1::ROLE_CACHE);
  EXPECT_THAT(found.warnings(), ElementsAre(HasSubstr("does not decide")));
  more_.mutable_start()->mutable_verify()->add_outputs("pres*");
  EXPECT_THAT(Must(Compare(decoder("Neg"), decoder("Abs"))),
              HasVerdict(v1::VERDICT_DIFFERS, "present_key"));
  more_.mutable_start()->mutable_verify()->add_outputs("logits");
  EXPECT_THAT(Compare(decoder("Neg"), decoder("Abs")),
              Fails(Reason::kBadUsage, "\"logits\" matches no output"));
}

}  // namespace
}  // namespace onnxmill
