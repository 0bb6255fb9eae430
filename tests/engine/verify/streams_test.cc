#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

class StreamsTest : public VerifierTest {
 protected:
  // They count their frames. The second one's count stops at 3.5.
  v1::Verification CompareCounters() {
    const auto counter = [](std::string_view most) {
      return absl::StrCat(
          "g (float[batch,1] x, float[?,1] state) => (float[?,1] y, float[?,1] new_state) "
          "<float most = {",
          most, "}> { new_state = Add(state, x)  y = Min(state, most) }");
    };
    return CompareText(counter("100"), counter("3.5"));
  }

  void AddOnes(const std::string& name, int count) {
    AddSample(name, Npy("<f4", absl::StrCat(count, ", 1"), BytesOf(std::vector(count, 1.0F))));
  }
};

TEST_F(StreamsTest, FeedsTheStateBackWithinAStack) {
  AddOnes("a/x.npy", 3);
  AddOnes("b/x.npy", 3);
  const v1::Verification found = CompareCounters();
  EXPECT_THAT(found, Passes());
  EXPECT_EQ(found.samples(), 6);
  AddOnes("d/x.npy", 2);
  AddOnes("c/x.npy", 5);
  EXPECT_THAT(CompareCounters(), HasVerdict(v1::VERDICT_DIFFERS, "\"c/x.npy[4]\""));
}

TEST_F(StreamsTest, TakesLoneSamplesAsOneStream) {
  for (const int i : {10, 11, 7, 8, 9}) AddOnes(absl::StrCat(i, "/x.npy"), 1);
  EXPECT_THAT(CompareCounters(), HasVerdict(v1::VERDICT_DIFFERS, "\"11/x.npy\""));
}

}  // namespace
}  // namespace onnxmill
