#include "engine/samples/roles.h"

#include <tuple>

#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

TEST(Roles, AnInputHasItsRoleByWholeWordsAndItsType) {
  using enum DataType;
  for (const auto& [name, type, role] : std::vector<std::tuple<std::string, DataType, v1::Role>>{
           {"attention_mask", kInt64, v1::ROLE_MASK},
           {"attentionMask", kInt64, v1::ROLE_MASK},
           {"ATTENTION-MASK:0", kFloat, v1::ROLE_MASK},
           {"masked_image", kFloat, v1::ROLE_UNSPECIFIED},
           {"past_key_values.0.key", kFloat, v1::ROLE_CACHE},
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
    if (!output.decides()) fed[output.name()] = output.fed_to();
  }
  EXPECT_EQ(fed, (std::map<std::string, std::string>{{"present.0.key", "past_key_values.0.key"},
                                                     {"grown", "past_key_values.1.key"},
                                                     {"stateN", "state"}}));
}

}  // namespace
}  // namespace onnxmill
