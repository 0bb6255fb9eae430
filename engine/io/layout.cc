#include "engine/io/layout.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "base/size.h"
#include "base/text.h"
#include "engine/ir/to_proto.h"
#include "engine/operators/operands.h"
#include "files/location.h"
#include "files/onnx_fields.h"
#include "files/splicer.h"

namespace onnxmill {
namespace {

// Big tensors start on a page, so that runtimes can map them; the rest, on a cache line.
uint64_t AlignedStart(uint64_t offset, uint64_t size) {
  const uint64_t alignment = size >= 64 * kKiB ? 4 * kKiB : 64;
  return (offset + alignment - 1) / alignment * alignment;
}

void AddEntry(onnx::TensorProto& proto, std::string_view key, const absl::AlphaNum& value) {
  onnx::StringStringEntryProto& entry = *proto.add_external_data();
  entry.set_key(key);
  entry.set_value(value.Piece());
}

class Planner {
 public:
  Planner(const Model& model, const LayoutOptions& options, bool external)
      : model_(model), options_(options), external_(external) {
    if (external) shape_operands_ = FindShapeOperands(model);
    layout_.files.push_back({options.model_name});
  }

  absl::StatusOr<Layout> Run() && {
    ABSL_ASSIGN_OR_RETURN(const std::string skeleton, Serialize());
    std::vector<uint64_t> sizes;
    sizes.reserve(inline_payloads_.size());
    for (const PayloadPtr& payload : inline_payloads_) sizes.push_back(payload->size());
    ABSL_ASSIGN_OR_RETURN(SplicedModel spliced, SpliceModel(skeleton, sizes));

    FileLayout& file = layout_.files.front();
    const PayloadPtr graph_bytes = MemoryPayload(std::move(spliced.bytes));
    const auto append = [&](const PayloadPtr& payload, uint64_t from, uint64_t to) {
      if (from < to) file.extents.push_back({file.size, to - from, payload, from});
      file.size += to - from;
    };
    uint64_t position = 0;
    for (const SplicedModel::Gap& gap : spliced.gaps) {
      append(graph_bytes, std::exchange(position, gap.position), gap.position);
      append(inline_payloads_[gap.payload], 0, sizes[gap.payload]);
    }
    append(graph_bytes, position, graph_bytes->size());

    if (oversized_ > 0) {
      layout_.warnings.push_back(absl::StrCat(
          Plural(oversized_, "data file"), " had to be larger than the limit of ",
          FormatSize(options_.max_data_file_bytes), ", because a tensor cannot be split."));
    }
    return std::move(layout_);
  }

 private:
  struct Place {
    size_t file;
    uint64_t offset;
  };

  absl::StatusOr<std::string> Serialize() {
    google::protobuf::Arena arena;
    auto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
    const auto encode = [&](const Tensor& tensor, const TensorSite& site, onnx::TensorProto& out) {
      return Encode(tensor, site, out);
    };
    ABSL_RETURN_IF_ERROR(ModelToProto(model_, encode, proto));
    std::string bytes;
    if (!proto.SerializeToString(&bytes)) {
      return Error(Reason::kLimitExceeded,
                   "the result has more than 2 GiB of graph without "
                   "counting its weights, which protobuf cannot hold.");
    }
    return bytes;
  }

  absl::Status Encode(const Tensor& tensor, const TensorSite& site, onnx::TensorProto& proto) {
    if (!tensor.is_big()) return tensor.WriteInline(proto);
    proto = tensor.header();
    if (external_ && site.takes_external_data && !shape_operands_.contains(site.value)) {
      const Place place = PlaceInDataFile(tensor.payload());
      proto.set_data_location(onnx::TensorProto::EXTERNAL);
      AddEntry(proto, "location", layout_.files[place.file].name);
      AddEntry(proto, "offset", place.offset);
      AddEntry(proto, "length", tensor.byte_size());
    } else {
      proto.set_raw_data("");
      proto.mutable_unknown_fields()->AddVarint(tensor_field::kMarker, inline_payloads_.size());
      inline_payloads_.push_back(tensor.payload());
    }
    return absl::OkStatus();
  }

  // Tensors that share a payload share their bytes in the file.
  Place PlaceInDataFile(const PayloadPtr& payload) {
    const auto [entry, is_new] = places_.try_emplace(payload.get());
    if (!is_new) return entry->second;

    std::vector<FileLayout>& files = layout_.files;
    const uint64_t size = payload->size();
    const uint64_t limit = options_.max_data_file_bytes;
    if (files.size() == 1 || (limit > 0 && AlignedStart(files.back().size, size) + size > limit)) {
      files.push_back({DataFileName(options_.data_name, files.size() - 1)});
    }
    if (limit > 0 && size > limit) ++oversized_;
    const Extent& extent =
        files.back().extents.emplace_back(AlignedStart(files.back().size, size), size, payload);
    files.back().size = extent.end();
    return entry->second = {files.size() - 1, extent.offset};
  }

  const Model& model_;
  const LayoutOptions& options_;
  bool external_;
  ValueSet shape_operands_;
  Layout layout_;
  std::vector<PayloadPtr> inline_payloads_;
  absl::flat_hash_map<const Payload*, Place> places_;
  size_t oversized_ = 0;
};

}  // namespace

absl::StatusOr<Layout> LayOut(const Model& model, const LayoutOptions& options) {
  if (options.storage != Storage::kExternal) {
    ABSL_ASSIGN_OR_RETURN(Layout layout, Planner(model, options, false).Run());
    const uint64_t size = layout.files.front().size;
    if (size <= kMaxMessageBytes) return layout;
    if (options.storage == Storage::kOneFile) {
      return Error(Reason::kCannotConvert, "the result has ", FormatSize(size),
                   ", but a model in one file must be under 2 GiB.\nLet it have external data, or, "
                   "where the target takes none, make it smaller.");
    }
  }
  ABSL_ASSIGN_OR_RETURN(Layout layout, Planner(model, options, true).Run());
  if (layout.files.front().size > kMaxMessageBytes) {
    return Error(Reason::kCannotConvert, "the result has ", FormatSize(layout.files.front().size),
                 " in places where runtimes load no external data (sparse tensors, attributes), "
                 "but a model file must be under 2 GiB.");
  }
  if (layout.files.size() > 1 && absl::StrContains(options.data_name, "..")) {
    return Error(Reason::kCannotConvert,
                 "ONNX refuses to load a data file with \"..\" in its name, "
                 "such as ",
                 Quote(options.data_name), ".\nChoose another with `data_name`.");
  }
  return layout;
}

}  // namespace onnxmill
