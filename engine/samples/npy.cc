#include "engine/samples/npy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "re2/re2.h"

namespace onnxmill {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// Each takes some 50 bytes in memory, however short it is.
constexpr uint64_t kMostStrings = 1'000'000;

constexpr auto kTypes = std::to_array<std::pair<std::string_view, DataType>>({
    {"b1", DataType::kBool},
    {"f2", DataType::kFloat16},
    {"f4", DataType::kFloat},
    {"f8", DataType::kDouble},
    {"i1", DataType::kInt8},
    {"i2", DataType::kInt16},
    {"i4", DataType::kInt32},
    {"i8", DataType::kInt64},
    {"u1", DataType::kUint8},
    {"u2", DataType::kUint16},
    {"u4", DataType::kUint32},
    {"u8", DataType::kUint64},
});

struct Header {
  std::string order;
  std::string kind;
  uint32_t size = 0;  // In bytes; for Unicode, in characters.
  bool is_fortran = false;
  std::vector<int64_t> dims;

  size_t unit() const { return kind == "U" ? 4 : (kind == "S" ? 1 : size); }
  size_t width() const { return kind == "U" ? size_t{4} * size : size; }
};

std::optional<Header> ParseHeader(std::string_view text) {
  Header header;
  std::string shape;
  if (!RE2::PartialMatch(text, R"('descr':\s*'([<>|=])([bfiuSU])(\d+)')", &header.order,
                         &header.kind, &header.size) ||
      !RE2::PartialMatch(text, R"('shape':\s*\(([\d,\sL]*)\))", &shape)) {
    return std::nullopt;
  }
  header.is_fortran = RE2::PartialMatch(text, R"('fortran_order':\s*True)");
  for (const std::string_view dim :
       absl::StrSplit(shape, absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(dim, &header.dims.emplace_back())) return std::nullopt;
  }
  return header;
}

std::string InRowMajorOrder(std::string_view bytes, const Header& header) {
  std::string ordered(bytes.size(), '\0');
  for (size_t from = 0; from * header.width() < bytes.size(); ++from) {
    size_t to = 0;
    for (size_t rest = from; const int64_t dim : header.dims) {
      to = (to * dim) + (std::exchange(rest, rest / dim) % dim);
    }
    bytes.copy(&ordered[to * header.width()], header.width(), from * header.width());
  }
  return ordered;
}

// Throws on a number that is no character.
Tensor Strings(std::string_view bytes, const Header& header) {
  onnx::TensorProto proto = Tensor(DataType::kString, header.dims, nullptr).header();
  for (; !bytes.empty(); bytes.remove_prefix(header.width())) {
    std::string text(bytes.substr(0, header.width()));
    if (header.kind == "U") {
      std::u32string characters(header.size, U'\0');
      std::memcpy(characters.data(), text.data(), text.size());
      text = std::filesystem::path(characters).native();  // The standard library's way to UTF-8.
    }
    proto.add_string_data(text.substr(0, text.find_last_not_of('\0') + 1));
  }
  return {std::move(proto), MemoryPayload("")};
}

absl::StatusOr<Tensor> Decode(PayloadPtr content, DataType type, const Header& header,
                              std::string_view name) {
  if (type != DataType::kString && header.order != ">" && !header.is_fortran) {
    return Tensor(type, header.dims, std::move(content));
  }
  if (type == DataType::kString && ElementCount(header.dims) > kMostStrings) {
    return Error(Reason::kBadSample, Quote(name), " has more than ", kMostStrings,
                 " strings.\nSave fewer.");
  }
  ABSL_ASSIGN_OR_RETURN(std::string bytes, content->ReadAll());
  for (size_t at = 0; header.order == ">" && at < bytes.size(); at += header.unit()) {
    std::ranges::reverse(std::span(bytes).subspan(at, header.unit()));
  }
  if (header.is_fortran) bytes = InRowMajorOrder(bytes, header);
  if (type != DataType::kString) return Tensor(type, header.dims, MemoryPayload(std::move(bytes)));
  try {
    return Strings(bytes, header);
  } catch (const std::filesystem::filesystem_error&) {
    return Error(Reason::kBadSample, Quote(name), " holds text that is not Unicode.");
  }
}

}  // namespace

SavedArray SavedArray::Of(std::string name, const Tensor& tensor) {
  return {std::move(name), tensor.type(), Ints(tensor.dims().begin(), tensor.dims().end()),
          [tensor] { return tensor; }};
}

absl::StatusOr<SavedArray> OpenNpy(std::string name, std::string_view start, uint64_t size,
                                   std::function<absl::StatusOr<PayloadPtr>()> whole) {
  const auto bad = [&](std::string_view problem) {
    return Error(Reason::kBadSample, Quote(name), " ", problem);
  };
  if (start.size() < 12 || !start.starts_with(kMagic)) return bad("is not what numpy.save writes.");

  const size_t length_bytes = start[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  const uint64_t offset = 8 + length_bytes + length;
  if (offset > start.size()) return bad("has a damaged header.\nSave it again.");
  const std::optional<Header> header = ParseHeader(start.substr(8 + length_bytes, length));
  if (!header || header->size == 0) {
    return bad(
        "holds pickled objects, records or complex numbers.\nSave a plain array; for text, use "
        "array.astype(str).");
  }
  const uint64_t bytes = size - offset;
  if (bytes % header->width() != 0 || ElementCount(header->dims) != bytes / header->width()) {
    return bad("has another size than its header says.\nIt may be cut short: save it again.");
  }
  const bool is_text = header->kind == "U" || header->kind == "S";
  const auto* number = std::ranges::find(kTypes, absl::StrCat(header->kind, header->size),
                                         [](const auto& row) { return row.first; });
  if (!is_text && number == kTypes.end()) return bad("has a type of number that ONNX lacks.");
  const DataType type = is_text ? DataType::kString : number->second;
  auto read = [name, type, offset, bytes, header = *header,
               whole = std::move(whole)]() -> absl::StatusOr<Tensor> {
    ABSL_ASSIGN_OR_RETURN(PayloadPtr file, whole());
    return Decode(PartOfPayload(std::move(file), offset, bytes), type, header, name);
  };
  return SavedArray{std::move(name), type, header->dims, std::move(read)};
}

absl::StatusOr<SavedArray> OpenNpy(std::string name, const PayloadPtr& file) {
  std::string start(std::min(file->size(), kNpyStartBytes), '\0');
  ABSL_RETURN_IF_ERROR(file->Read(0, start));
  return OpenNpy(std::move(name), start, file->size(), [file] { return file; });
}

}  // namespace onnxmill
