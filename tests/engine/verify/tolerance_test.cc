#include "engine/verify/tolerance.h"

#include <cmath>

#include "google/protobuf/text_format.h"
#include "tests/support/protos.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

// Of 25 rows of 4 classes, against the same times `factor`. The RMS error is |factor - 1|, the
// cosine is the factor's sign, and the original is confident in every row.
OutputTally TallyOfScaled(ScoreKind kind, float factor) {
  std::vector<float> values;
  for (int i = 0; i < 25; ++i) values.insert(values.end(), {6, -2, -2, -2});
  const std::vector<Tensor> expected = {Tensor::OfFloats(values, Ints{25, 4})};
  for (float& value : values) value *= factor;
  OutputTally tally(kind);
  Must(tally.Add(0, expected, std::vector{Tensor::OfFloats(values, Ints{25, 4})}));
  return tally;
}

struct ToleranceCase {
  ScoreKind kind;
  Rounding rounding;
  bool inputs_are_made_up;
  const char* given;
  float factor;
  const char* exceeded;  // Empty if it passes.
};

TEST(Tolerance, EachKindOfOutputIsHeldToItsLimits) {
  using enum Rounding;
  constexpr ScoreKind kPlain = ScoreKind::kNone;
  for (int row = 0; const ToleranceCase& it : std::vector<ToleranceCase>{
                        {kPlain, kNone, false, "", 1.00009F, ""},
                        {kPlain, kNone, false, "", 1.00011F, "max_error"},
                        {kPlain, kFloat16, false, "", 1.14F, ""},
                        {kPlain, kFloat16, false, "", 1.16F, "max_rms_error"},
                        {kPlain, kInt8, false, "", 1.19F, ""},
                        {kPlain, kInt8, false, "", 1.21F, "max_rms_error"},
                        {kPlain, kInt8, true, "", 1.89F, ""},
                        {kPlain, kInt8, true, "", 0, "max_rms_error"},
                        {ScoreKind::kFeatures, kInt4, false, "", 1.44F, ""},
                        {ScoreKind::kFeatures, kInt4, false, "", 1.46F, "max_rms_error"},
                        {ScoreKind::kFeatures, kFloat16, false, "", 1.16F, "max_rms_error"},
                        // Logits that are 8 apart give a KL divergence of 0.6 at a factor of 0.161.
                        {ScoreKind::kLogits, kInt8, false, "", 0.7F, ""},
                        {ScoreKind::kLogits, kInt8, false, "", 0.15F, "max_kl"},
                        {ScoreKind::kLogits, kInt8, false, "", -1, "min_confident_agreement"},
                        // A measure that the user names takes the place of the default one. Another
                        // limit adds to it.
                        {kPlain, kInt8, false, "min_cosine: 0.99", 3, ""},
                        {kPlain, kInt8, false, "min_cosine: 0.99", -1, "min_cosine"},
                        {kPlain, kInt8, false, "max_error: 10", 3, "max_rms_error"},
                        {kPlain, kInt8, false, "max_error: 0.1", 1.11F, "max_error"},
                        {kPlain, kNone, false, "abs_error: 0.7", 1.1F, ""},
                        {kPlain, kNone, false, "abs_error: 0.5", 1.1F, "max_error"}}) {
    SCOPED_TRACE(row++);
    Criteria criteria = {.rounding = it.rounding, .inputs_are_made_up = it.inputs_are_made_up};
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(it.given, &criteria.given));
    const v1::OutputComparison found = HoldToLimits(TallyOfScaled(it.kind, it.factor), criteria);
    EXPECT_EQ(found.exceeded_limit(), it.exceeded);
    EXPECT_EQ(found.verdict(), *it.exceeded == '\0' ? v1::VERDICT_PASSED : v1::VERDICT_DIFFERS);
    EXPECT_NEAR(found.rms_error(), std::abs(it.factor - 1), 1e-6);
  }
}

TEST(Tolerance, ANanIsPastEveryLimit) {
  Criteria criteria = {.rounding = Rounding::kInt4};
  criteria.given.set_abs_error(1e30);
  const v1::OutputComparison found = HoldToLimits(TallyOfScaled(ScoreKind::kNone, NAN), criteria);
  EXPECT_EQ(found.verdict(), v1::VERDICT_DIFFERS);
  EXPECT_EQ(found.exceeded_limit(), "");
}

}  // namespace
}  // namespace onnxmill
