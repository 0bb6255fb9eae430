#include "client/cli/chain_flags.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/size.h"
#include "base/text.h"
#include "client/cli/columns.h"
#include "files/file.h"

namespace onnxmill::cli {
namespace {

// A chain travels in one message.
constexpr size_t kMaxChainFileBytes = kMiB;

std::vector<std::filesystem::path> RecipeFiles() {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path programs = fs::read_symlink("/proc/self/exe", error).parent_path();
  std::vector<fs::path> files(fs::directory_iterator(programs / "../share/onnxmill/recipes", error),
                              {});
  std::ranges::sort(files, {}, &fs::path::stem);
  return files;
}

// A file of that name comes before a recipe.
absl::StatusOr<std::filesystem::path> FindChainFile(std::string_view name) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::exists(name, error) && !fs::is_directory(name, error)) return name;
  std::string wanted = absl::AsciiStrToLower(name);
  std::ranges::replace(wanted, '_', '-');
  std::vector<std::string> recipes;
  for (const fs::path& path : RecipeFiles()) {
    if (path.stem() == wanted || path.filename() == wanted) return path;
    recipes.push_back(path.stem());
  }
  return Error(Reason::kBadUsage, "there is no chain file or recipe ", Quote(name),
               ".\nThe recipes are: ", absl::StrJoin(recipes, ", "), ".");
}

absl::StatusOr<Chain> ReadChain(std::string_view text) {
  const std::optional<std::string_view> name = ChainFileName(text);
  if (!name) return ParseChain(text);
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path, FindChainFile(*name));
  std::ifstream file(path, std::ios::binary);
  if (!file) return FileError(errno, "read", path.native());
  std::string content(kMaxChainFileBytes + 1, '\0');
  content.resize(file.read(content.data(), std::ssize(content)).gcount());
  if (file.bad()) return FileError(EIO, "read", path.native());
  if (content.size() > kMaxChainFileBytes) {
    return Error(Reason::kBadUsage, Quote(*name), " has more than the ",
                 FormatSize(kMaxChainFileBytes), " that a chain file may.");
  }
  absl::StatusOr<Chain> chain = ParseChainFile(content);
  return chain.ok() ? chain : WithContext(chain.status(), Quote(*name));
}

}  // namespace

std::string DescribeRecipes() {
  Rows rows;
  for (const std::filesystem::path& path : RecipeFiles()) {
    std::string line;
    std::getline(std::ifstream(path), line);
    rows.push_back({"@" + path.stem().native(),
                    std::string(absl::StripPrefix(line.substr(0, line.find('.')), "# "))});
  }
  return FormatTable(rows, 2);
}

std::optional<std::string_view> ChainFileName(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&text, "@")) return std::nullopt;
  return text;
}

std::optional<VariantText> SplitVariant(std::string_view text) {
  const size_t split = text.find_first_of("=(");
  if (split == std::string_view::npos || text[split] != '=' || !IsUtf8(text.substr(0, split))) {
    return std::nullopt;
  }
  return VariantText{absl::StripAsciiWhitespace(text.substr(0, split)), text.substr(split + 1)};
}

absl::StatusOr<Chain> ToChain(std::span<const std::string> texts, Variants& variants) {
  Chain whole;
  for (const std::string& text : texts) {
    ABSL_ASSIGN_OR_RETURN(Chain chain, ReadChain(text));
    ABSL_RETURN_IF_ERROR(TakeVariants(chain, variants));
    whole.MergeFrom(chain);
  }
  return whole;
}

absl::StatusOr<Variants> ToVariants(std::span<const std::string> texts) {
  Variants variants;
  for (const std::string_view text : texts) {
    const std::optional<VariantText> parts = SplitVariant(text);
    if (!parts) {
      return Error(Reason::kBadUsage, "--variant takes NAME=CHAIN, such as fp16=to_float16, not ",
                   Quote(text), ".");
    }
    v1::Variant& variant = *variants.Add();
    variant.set_name(parts->name);
    absl::StatusOr<Chain> chain = ReadChain(parts->chain);
    ABSL_RETURN_IF_ERROR(OfVariant(chain.status(), variant.name()));
    *variant.mutable_passes() = *std::move(chain);
  }
  return variants;
}

}  // namespace onnxmill::cli
