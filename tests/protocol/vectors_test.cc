// The cases that the Python client is held to as well.

#include <random>
#include <vector>

#include "files/location.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "protocol/variants.h"
#include "tests/support/paths.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using Texts = std::vector<std::string>;
using VectorCase = google::protobuf::Map<std::string, google::protobuf::Value>;

std::vector<VectorCase> Vectors(const std::string& name) {
  google::protobuf::ListValue list;
  Must(google::protobuf::json::JsonStringToMessage(
      ReadBytes(SourceFolder() / "tests/vectors" / (name + ".json")), &list));
  std::vector<VectorCase> cases;
  for (const auto& entry : list.values()) cases.push_back(entry.struct_value().fields());
  EXPECT_FALSE(cases.empty());
  return cases;
}

Texts TextsOf(const google::protobuf::Value& list) {
  Texts texts;
  for (const auto& text : list.list_value().values()) texts.push_back(text.string_value());
  return texts;
}

// Each pass as its name, and then its keys and values in turn.
std::vector<Texts> Flattened(const Chain& chain) {
  std::vector<Texts> passes;
  for (const v1::Pass& pass : chain) {
    Texts& words = passes.emplace_back(Texts{pass.name()});
    for (const v1::Option& it : pass.options()) words.insert(words.end(), {it.key(), it.value()});
  }
  return passes;
}

TEST(Vectors, Chains) {
  for (const VectorCase& each : Vectors("chains")) {
    const std::string& text = each.at("text").string_value();
    SCOPED_TRACE(text);
    const auto chain = each.contains("file") ? ParseChainFile(text) : ParseChain(text);
    if (each.at("chain").has_null_value()) {
      EXPECT_THAT(chain, Fails(Reason::kBadUsage, "the chain needs"));
      continue;
    }
    std::vector<Texts> expected;
    for (const auto& pass : each.at("chain").list_value().values()) {
      expected.push_back(TextsOf(pass));
    }
    EXPECT_EQ(Flattened(Must(chain)), expected);
    EXPECT_EQ(Flattened(Must(ParseChain(FormatChain(*chain)))), expected);
  }
}

TEST(Vectors, Locations) {
  for (const VectorCase& each : Vectors("locations")) {
    SCOPED_TRACE(each.at("location").string_value());
    const auto name = NormalizeLocation(each.at("location").string_value());
    if (each.at("name").has_null_value()) {
      EXPECT_THAT(name, Fails(Reason::kBadLocation, ""));
    } else {
      EXPECT_EQ(Must(name), each.at("name").string_value());
    }
  }
}

TEST(Vectors, VariantNames) {
  for (const VectorCase& each : Vectors("variant_names")) {
    v1::OutputSettings settings;
    settings.set_base_name(TextsOf(each.at("names"))[0]);
    settings.set_data_name(TextsOf(each.at("names"))[1]);
    settings = SettingsOfVariant(settings, "q8");
    EXPECT_EQ((Texts{settings.base_name(), settings.data_name()}), TextsOf(each.at("of_q8")));
  }
}

TEST(ChainFile, MayBeUtf16InEitherOrder) {
  const std::u16string_view text = u"\uFEFFa(k=é\U0001F600)\r\nb";
  std::string bytes(reinterpret_cast<const char*>(text.data()), 2 * text.size());
  for (int order = 0; order < 2; ++order) {
    EXPECT_EQ(FormatChain(Must(ParseChainFile(bytes))), "a(k=é\U0001F600), b");
    for (size_t i = 0; i < bytes.size(); i += 2) std::swap(bytes[i], bytes[i + 1]);
  }
  EXPECT_THAT(ParseChainFile("\xFF\xFE\x01\xD8\x20\x20"), Fails(Reason::kBadUsage, "UTF-8"));
}

TEST(ChainFile, OnlyACommentMayBeInAnotherEncoding) {
  EXPECT_EQ(FormatChain(Must(ParseChainFile("# caf\xE9\nb # \xE9"))), "b");
  EXPECT_THAT(ParseChainFile("b(k=caf\xE9)"), Fails(Reason::kBadUsage, "UTF-8"));
}

TEST(ChainFile, AnErrorNamesItsLine) {
  EXPECT_THAT(ParseChainFile("a\n# b\nc d\ne"), Fails(Reason::kBadUsage, "at \"d\", in line 3"));
}

TEST(FormatChain, IsReadBackWhateverTheValuesHold) {
  constexpr std::string_view kLetters = "a ,()=#'\"\\\n\t";
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    Chain chain = Must(ParseChain("a(k=), b"));
    std::string& value = *chain[0].mutable_options(0)->mutable_value();
    while (random() % 5 != 0) value += kLetters[random() % kLetters.size()];
    ASSERT_EQ(Flattened(Must(ParseChain(FormatChain(chain)))), Flattened(chain));
    ASSERT_EQ(Flattened(Must(ParseChainFile(FormatChain(chain)))), Flattened(chain));
  }
}

}  // namespace
}  // namespace onnxmill
