#include "client/cli/columns.h"

#include <random>
#include <set>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"

namespace onnxmill::cli {
namespace {

TEST(Columns, AreAsWideAsTheirCharacters) {
  EXPECT_EQ(FormatTable({{"é", "b"}, {"  cd", "", "e"}}, 1), " é     b\n   cd     e\n");
  EXPECT_EQ(FormatTable({{"模型", "a"}, {"e\u0301", "b"}}), "模型  a\ne\u0301     b\n");
}

TEST(Columns, WrapTextAndLetALongNameOverhang) {
  const std::string word(30, 'w');
  EXPECT_EQ(FormatTable({{"a", word + " " + word + " " + word}}),
            "a  " + word + " " + word + "\n   " + word + "\n");
  const std::string name(76, 'n');
  EXPECT_EQ(FormatTable({{name, "1234"}, {"b", "5"}}),
            name + "\n" + std::string(76, ' ') + "1234\nb" + std::string(75, ' ') + "5\n");
}

TEST(Columns, WrapAHeadingBeforeACellAndKeepARowTogether) {
  const std::string name(56, 'n');
  const std::string table =
      FormatTable({{"model", "size", "share", "RMS error", "cosine", "top class", "one run"},
                   {name, "32.4 KiB", "99.9%", "0.00051", "1.00000", "100%", "0.00751 ms"}});
  EXPECT_THAT(table, ::testing::ContainsRegex(
                         name + "\n +32.4 KiB +99.9% +0.00051 +1.00000 +100% +0.00751 ms\n"));
}

TEST(Columns, FitTheTerminalWithEveryWordWhole) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::multiset<std::string> words;
    Rows rows(1 + (random() % 3), std::vector<std::string>(1 + (random() % 10)));
    for (std::vector<std::string>& row : rows) {
      for (std::string& cell : row) {
        while (random() % 3 != 0) {
          const size_t length = 1 + (random() % (random() % 8 == 0 ? 100 : 9));
          cell += (cell.empty() ? "" : " ") +
                  *words.emplace(length, static_cast<char>('a' + (random() % 26)));
        }
      }
    }
    const std::string table = FormatTable(rows, round % 3);
    for (const std::string_view line : absl::StrSplit(table, '\n')) {
      ASSERT_TRUE(line.size() <= kTerminalWidth || line.find(' ') == std::string::npos) << table;
    }
    const std::multiset<std::string> shown =
        absl::StrSplit(table, absl::ByAnyChar(" \n"), absl::SkipEmpty());
    ASSERT_EQ(shown, words) << table;
  }
}

}  // namespace
}  // namespace onnxmill::cli
