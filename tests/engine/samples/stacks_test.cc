#include "engine/samples/stacks.h"

#include <numeric>
#include <random>
#include <set>

#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

class StacksTest : public VerifierTest {
 protected:
  // For a model that gives back its inputs "x" and "z", of these types.
  absl::StatusOr<uint64_t> SamplesIn(std::string_view x, std::string_view x_dims, int x_count,
                                     std::string_view z = "float", std::string_view z_dims = "",
                                     int z_count = 1) {
    more_.clear_samples();
    AddSample("s/x.npy", Npy("<f4", x_dims, BytesOf(Noise(x_count))));
    AddSample("s/z.npy", Npy("<f4", z_dims, BytesOf(Noise(z_count))));
    const onnx::ModelProto model = ParseModel(absl::StrCat(
        "g (", x, " x, ", z, " z) => (", x, " y, ", z, " w) { y = Neg(x)  w = Neg(z) }"));
    ABSL_ASSIGN_OR_RETURN(const v1::Verification found, Compare(model, model));
    EXPECT_THAT(found, Passes());
    return found.samples();
  }
};

TEST_F(StacksTest, CountsTheSamplesOfAnArray) {
  EXPECT_EQ(Must(SamplesIn("float[1,3]", "10, 3", 30)), 10);
  EXPECT_EQ(Must(SamplesIn("float[1,3]", "10, 1, 3", 30)), 10);
  EXPECT_EQ(Must(SamplesIn("float[2,3]", "10, 3", 30)), 5);
  EXPECT_EQ(Must(SamplesIn("float[2,3]", "11, 3", 33)), 6);
  EXPECT_EQ(Must(SamplesIn("float[batch,3]", "10, 3", 30)), 10);
  EXPECT_EQ(Must(SamplesIn("float[?,1]", "2000, 1", 2000)), 500);
  EXPECT_EQ(Must(SamplesIn("float[batch,3]", "3,", 3)), 1);
  EXPECT_EQ(Must(SamplesIn("float[1,1]", "", 1)), 1);
}

TEST_F(StacksTest, LeavesWholeWhatIsNoStack) {
  EXPECT_EQ(Must(SamplesIn("float[points,3]", "10, 3", 30)), 1);
  EXPECT_EQ(Must(SamplesIn("float[batch,3]", "2, 3", 6)), 1);
  EXPECT_EQ(Must(SamplesIn("float[batch,3]", "10, 3", 30, "float[2,batch]", "2, 10", 20)), 1);
  EXPECT_THAT(SamplesIn("float[3,2]", "4, 2", 8), Fails(Reason::kBadSample, "is float32[4,2]"));
  EXPECT_THAT(SamplesIn("float[4]", "8,", 8), Fails(Reason::kBadSample, "is float32[8]"));
}

TEST_F(StacksTest, CutsAllInputsAlike) {
  EXPECT_EQ(Must(SamplesIn("float[1,3]", "5, 3", 15, "float[batch,2]", "5, 2", 10)), 5);
  EXPECT_EQ(Must(SamplesIn("float[1,3]", "5, 3", 15, "float", "5,", 5)), 5);
  EXPECT_THAT(SamplesIn("float[1,3]", "5, 3", 15, "float[1,2]", "4, 2", 8),
              Fails(Reason::kBadSample, "holds 5 samples, and \"s/z.npy\" holds 4"));
  EXPECT_THAT(SamplesIn("float[1,3]", "5, 3", 15, "float[points,2]", "5, 2", 10),
              Fails(Reason::kBadSample, "or be one value that all of them share"));
}

TEST(Rows, GiveEveryRowInOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t each = std::uniform_int_distribution(1, 5)(random);
    const int64_t total = each + std::uniform_int_distribution(0, 20)(random);
    Ints values(total);
    std::iota(values.begin(), values.end(), 0);
    const Rows rows = {{each}, total, each};
    std::set<int64_t> seen;
    for (int64_t sample = 0; sample < rows.samples(); ++sample) {
      const Ints own = Must(rows.Of(Tensor::IntList(values), sample).ReadInts()).value_or(Ints());
      ASSERT_EQ(own.size(), each);
      EXPECT_EQ(own.back() - own.front(), each - 1);
      seen.insert(own.begin(), own.end());
    }
    EXPECT_EQ(seen.size(), total);
  }
}

TEST_F(StacksTest, StillShowsWhatRowsDoToEachOther) {
  AddSample("s/x.npy", Npy("<f4", "8, 1", BytesOf(Noise(8))));
  EXPECT_THAT(CompareText("g (float[?,1] x) => (float[?,1] y) { y = Softmax <axis = 0> (x) }",
                          "g (float[?,1] x) => (float[?,1] y) { y = Softmax <axis = 1> (x) }"),
              HasVerdict(v1::VERDICT_DIFFERS, "\"s/x.npy[7]\""));
  EXPECT_EQ(Must(SamplesIn("float[text_batch,3]", "8, 3", 24, "float[image_batch,3]", "8, 3", 24)),
            1);
}

}  // namespace
}  // namespace onnxmill
