#include "engine/tensor/code_packing.h"

#include "absl/strings/escaping.h"
#include "tests/support/protos.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

std::string HexOf(const PayloadPtr& payload) {
  return absl::BytesToHexString(Must(payload->ReadAll()));
}

struct PackingCase {
  CodeLayout layout;
  bool groups_along_rows;
  int bits;
  bool symmetric;
  const char* codes;
  const char* zero_points;
};

// Two lines of five codes, in groups of two. The bytes are worked out from the operators'
// definitions.
TEST(CodePacking, GivesTheBytesThatEachOperatorReads) {
  using enum CodeLayout;
  const Sandbox sandbox;
  Spill spill(sandbox / "spill");
  for (const PackingCase& it : std::vector<PackingCase>{
           {kPlain, true, 8, false, "0102030405060708090a", "0a0b0c0d0e0f"},
           {kPlain, true, 8, true, "8182838485868788898a", ""},
           {kPlain, true, 4, false, "21436587a9", "badcfe"},
           {kPlain, true, 4, true, "a9cbed0f21", ""},
           {kPlain, false, 4, false, "61728394a5", "daebfc"},
           {kLines, true, 4, false, "21438576988a", "ba0ced0f"},
           {kLines, false, 4, true, "21438576988a", ""},
           {kLines, false, 8, false, "010203040580060708090a80", "0a0b0c0d0e0f"}}) {
    const QuantizeJob job = {.type = DataType::kFloat,
                             .rows = it.groups_along_rows ? 2U : 5U,
                             .columns = it.groups_along_rows ? 5U : 2U,
                             .groups_along_rows = it.groups_along_rows,
                             .group_size = 2,
                             .bits = it.bits,
                             .symmetric = it.symmetric,
                             .layout = it.layout};
    const LineCodes lines = {MemoryPayload({1, 2, 3, 4, 5, 6, 7, 8, 9, 10}),
                             MemoryPayload(BytesOf(std::vector<float>{1, 2, 3, 4, 5, 6})),
                             MemoryPayload({10, 11, 12, 13, 14, 15})};
    const QuantizedMatrix matrix = Must(PackCodes(job, lines, spill));
    EXPECT_EQ(HexOf(matrix.codes), it.codes);
    EXPECT_EQ(HexOf(matrix.zero_points), it.zero_points) << it.codes;
    const bool is_turned = it.layout == kPlain && !it.groups_along_rows;
    EXPECT_EQ(Must(matrix.scales->ReadAll()),
              BytesOf(is_turned ? std::vector<float>{1, 4, 2, 5, 3, 6}
                                : std::vector<float>{1, 2, 3, 4, 5, 6}));
  }
}

}  // namespace
}  // namespace onnxmill
