#include "files/file_kind.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace onnxmill {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kDownloadAgain = "Download or export it again.";
constexpr std::string_view kExportFromTorch = "Export it with torch.onnx.export first.";
constexpr std::string_view kExport = "Export the model to ONNX first.";
constexpr std::string_view kUnpack = "Unpack it first.";

constexpr FileKind kPickle = {"looks like a PyTorch checkpoint (a pickle)", kExportFromTorch};
constexpr FileKind kHtml = {"looks like an HTML page",
                            "Download the file itself, not the page that shows it."};
constexpr FileKind kTextFormat = {"looks like a model in a text format",
                                  "Save it in the binary format with onnx.save."};

struct Signature {
  size_t offset;
  std::string_view bytes;
  FileKind kind;
};

constexpr auto kBinarySignatures = std::to_array<Signature>({
    {4,
     "ORTM",
     {"looks like an ONNX Runtime .ort file", "Give the .onnx file that it was made from."}},
    {4, "TFL3", {"looks like a TensorFlow Lite model", kExport}},
    {5, "\0\0\0{"sv, {"looks like a safetensors file, which holds weights but no graph", kExport}},
    {0,
     "PK\3\4",
     {"looks like a PyTorch checkpoint or another zip archive",
      "Export a checkpoint with torch.onnx.export first; unpack an archive."}},
    {0, "\x80\2", kPickle},
    {0, "\x80\3", kPickle},
    {0, "\x80\4", kPickle},
    {0, "\x80\5", kPickle},
    {0, "GGUF", {"looks like a GGUF model", kExport}},
    {0, "\x89HDF", {"looks like an HDF5 (Keras) file", kExport}},
    {0, "\x1F\x8B", {"looks like a gzip archive", kUnpack}},
});

// Matched in any letter case, after leading white space.
constexpr auto kTextSignatures = std::to_array<Signature>({
    {0,
     "version https://git-lfs",
     {"looks like a Git LFS pointer", "Run `git lfs pull` to get the real file."}},
    {0, "<!doctype", kHtml},
    {0, "<html", kHtml},
    {0, "<head", kHtml},
    {0, "<!--", kHtml},
    {0, "<?xml", {"looks like XML, perhaps an error from a storage service", kDownloadAgain}},
    {0, "ir_version", kTextFormat},
    {0, "{", {"looks like JSON", "Give the binary .onnx file."}},
});

}  // namespace

std::optional<FileKind> RecognizeFile(std::string_view head) {
  if (head.empty()) return FileKind{"is empty", kDownloadAgain};
  for (const Signature& signature : kBinarySignatures) {
    if (head.size() > signature.offset &&
        head.substr(signature.offset).starts_with(signature.bytes)) {
      return signature.kind;
    }
  }
  const std::string_view text =
      absl::StripLeadingAsciiWhitespace(absl::StripPrefix(head, "\xEF\xBB\xBF"));
  for (const Signature& signature : kTextSignatures) {
    if (absl::StartsWithIgnoreCase(text, signature.bytes)) return signature.kind;
  }
  return std::nullopt;
}

}  // namespace onnxmill
