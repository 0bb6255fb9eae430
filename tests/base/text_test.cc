#include "base/text.h"

#include <random>

#include "base/duration.h"
#include "base/size.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

TEST(Printable, KeepsTextAndEscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(Printable("größe/重み"), "größe/重み");
  EXPECT_EQ(Printable("a\nb\x1b[2J"), R"(a\x0ab\x1b[2J)");
  EXPECT_EQ(Printable("\xC2\x9B"), R"(\xc2\x9b)");
  EXPECT_EQ(Printable(std::string{'\xE2', '\x80', '\xAE'}), R"(\xe2\x80\xae)");
  EXPECT_EQ(Printable("caf\xE9"), R"(caf\xe9)");
}

TEST(Quote, GivesOneShortLineOfUtf8ForAnyBytes) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string name;
    for (size_t i = random() % 400; i > 0; --i) {
      name += random() % 2 == 0 ? std::string("重") : std::string(1, static_cast<char>(random()));
    }
    const std::string quoted = Quote(name);
    ASSERT_TRUE(IsUtf8(quoted));
    ASSERT_LE(quoted.size(), 202);
    ASSERT_EQ(Printable(quoted), quoted);
  }
}

TEST(NearestName, PrefersANameThatContainsWhatWasTyped) {
  const std::vector<std::string> names = {"check", "compress_weights", "infer_shapes"};
  EXPECT_EQ(NearestName("infer_shape5", names), "infer_shapes");
  EXPECT_EQ(NearestName("comp", names), "compress_weights");
  EXPECT_EQ(NearestName("x", {}), std::nullopt);
}

TEST(ParseSize, ReadsSizesAsPeopleTypeThem) {
  EXPECT_EQ(ParseSize("4096"), 4096);
  EXPECT_EQ(ParseSize(" 64k "), 65536);
  EXPECT_EQ(ParseSize("1.5 GiB"), 1610612736);
  EXPECT_EQ(ParseSize("2gb"), 2'000'000'000);
  EXPECT_EQ(ParseSize("512Mi"), 536870912);
  for (const char* text :
       {"", "-1", "1.5", "GB", "1,5GB", "1XB", "1e3", "1..2k", "99999999999TB"}) {
    EXPECT_EQ(ParseSize(text), std::nullopt) << text;
  }
}

TEST(FormatSize, UsesBinaryUnits) {
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(3 * kGiB / 2), "1.5 GiB");
}

TEST(Error, CarriesItsCodeReasonAndExitCode) {
  const absl::Status error = WithContext(Error(Reason::kUnknownPass, "no ", 7), "chain");
  EXPECT_EQ(error.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(error.message(), "chain: no 7");
  EXPECT_EQ(ReasonName(error), "UNKNOWN_PASS");
  EXPECT_EQ(ExitCode(error), 2);
}

TEST(Error, FromANewerPeerExitsByItsCodeAndFitsATrailer) {
  const absl::Status error =
      ErrorFromPeer(absl::StatusCode::kUnavailable, "SOMETHING_NEW", std::string(5000, '\x1b'));
  EXPECT_EQ(ExitCode(error), 3);
  EXPECT_LT(error.message().size(), 1024);
  EXPECT_EQ(error.message().find('\x1b'), std::string::npos);
}

TEST(ParseSeconds, ReadsTimesAsPeopleTypeThem) {
  EXPECT_EQ(ParseSeconds("90"), 90);
  EXPECT_EQ(ParseSeconds("0.5"), 0.5);
  EXPECT_EQ(ParseSeconds(" 5 M"), 300);
  EXPECT_EQ(ParseSeconds("1h30m"), 5400);
  EXPECT_EQ(ParseSeconds("250ms"), 0.25);
  for (const char* bad : {"", "-1", "nan", "inf", "1e30", "5 parsecs"}) {
    EXPECT_EQ(ParseSeconds(bad), std::nullopt) << bad;
  }
}

}  // namespace
}  // namespace onnxmill
