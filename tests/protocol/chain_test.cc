#include <random>

#include "absl/strings/str_replace.h"
#include "protocol/chain_parser.h"
#include "protocol/chain_validation.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

std::string Show(const Chain& chain) {
  std::string text;
  for (const v1::Pass& pass : chain) {
    text += pass.name();
    for (const v1::Option& option : pass.options()) {
      absl::StrAppend(&text, "[", option.key(), ":", option.value(), "]");
    }
    text += ";";
  }
  return text;
}

v1::Capabilities Catalogue() {
  v1::Capabilities capabilities;
  v1::PassInfo& shrink = *capabilities.add_passes();
  shrink.set_name("shrink_it");
  const auto add = [&](const char* key, v1::OptionType type) {
    v1::OptionInfo* option = shrink.add_options();
    option->set_key(key);
    option->set_type(type);
    return option;
  };
  add("bits", v1::OPTION_TYPE_INT)->set_required(true);
  add("keep", v1::OPTION_TYPE_STRING)->set_repeated(true);
  add("min_bytes", v1::OPTION_TYPE_SIZE)->set_default_value("1KiB");
  add("strict", v1::OPTION_TYPE_BOOL);
  v1::OptionInfo& mode = *add("mode", v1::OPTION_TYPE_STRING);
  for (const char* choice : {"round_down", "round_up", "exact"}) mode.add_choices(choice);
  v1::PassInfo& last = *capabilities.add_passes();
  last.set_name("export");
  last.set_must_be_last(true);
  return capabilities;
}

absl::StatusOr<Chain> Validate(std::string_view text) {
  return ValidateChain(Must(ParseChain(text)), Catalogue());
}

TEST(ParseChain, ReadsCalls) {
  EXPECT_EQ(Show(Must(ParseChain(" a ( x = input:0:1x3 , y='p, (q)',z ) ,\n b(), c, "))),
            "a[x:input:0:1x3][y:p, (q)][z:true];b;c;");
  EXPECT_EQ(Show(Must(ParseChain("  "))), "");
}

TEST(ValidateChain, TakesAChoiceAsPeopleTypeItAndNothingElse) {
  EXPECT_EQ(Show(Must(Validate("shrink_it(bits=4, mode=Round-Up)"))),
            "shrink_it[bits:4][mode:round_up][min_bytes:1024];");
  EXPECT_THAT(Validate("shrink_it(bits=4, mode=exakt)"),
              Fails(Reason::kBadOption, "Did you mean exact?"));
}

TEST(ParseChain, SaysWhereItIsStuck) {
  EXPECT_THAT(ParseChain("a b"), Fails(Reason::kBadUsage, "a comma between passes at \"b\""));
  EXPECT_THAT(ParseChain("a(x=1"), Fails(Reason::kBadUsage, "at its end"));
  EXPECT_THAT(ParseChain("a(x='1)"), Fails(Reason::kBadUsage, "ends with a quote"));
  EXPECT_THAT(ParseChain("a,,b"), Fails(Reason::kBadUsage, "the name of a pass"));
  EXPECT_THAT(ParseChain("a(x=\xFF)"), Fails(Reason::kBadUsage, "UTF-8"));
}

TEST(ParseChain, ReadsBackAnyQuotedValue) {
  static constexpr std::string_view kAlphabet = "a ,()='\"\\\n";
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string value;
    for (size_t i = random() % 8; i > 0; --i) value += kAlphabet[random() % kAlphabet.size()];
    const std::string escaped = absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}});
    ASSERT_EQ(Must(ParseChain("p(k=\"" + escaped + "\"), q"))[0].options(0).value(), value);
  }
}

TEST(ValidateChain, GivesOneSpellingAndTheDefaults) {
  EXPECT_EQ(Show(Must(Validate("Shrink-It(BITS=+4, keep=A, keep=b, Strict=YES), export"))),
            "shrink_it[bits:4][keep:A][keep:b][strict:true][min_bytes:1024];export;");
}

TEST(ValidateChain, NamesWhatIsWrong) {
  EXPECT_THAT(Validate("shrinkit"), Fails(Reason::kUnknownPass, "Did you mean shrink_it?"));
  EXPECT_THAT(Validate("shrink_it(bit=4)"), Fails(Reason::kBadOption, "Did you mean bits?"));
  EXPECT_THAT(Validate("export(x=1)"), Fails(Reason::kBadOption, "takes no options"));
  EXPECT_THAT(Validate("shrink_it"), Fails(Reason::kBadOption, "bits is missing"));
  EXPECT_THAT(Validate("shrink_it(bits=4, bits=8)"), Fails(Reason::kBadOption, "given twice"));
  EXPECT_THAT(Validate("shrink_it(bits=four)"), Fails(Reason::kBadOption, "whole number"));
  EXPECT_THAT(Validate("shrink_it(bits=4, min_bytes=-1)"), Fails(Reason::kBadOption, "a size"));
  EXPECT_THAT(Validate("shrink_it(bits=4, strict=2)"), Fails(Reason::kBadOption, "true or false"));
  EXPECT_THAT(Validate("export, shrink_it(bits=4)"), Fails(Reason::kBadUsage, "can follow export"));
}

}  // namespace

}  // namespace onnxmill
