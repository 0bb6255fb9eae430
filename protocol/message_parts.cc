#include "protocol/message_parts.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/size.h"
#include "protocol/chunks.h"

namespace onnxmill {
namespace {

constexpr uint64_t kPartBytes = 256 * kKiB;
// A tag and a length.
constexpr uint64_t kFieldOverhead = 6;

using ComparisonList =
    google::protobuf::RepeatedPtrField<v1::OutputComparison>* (v1::Verification::*)();
constexpr auto kComparisonLists = std::to_array<ComparisonList>(
    {&v1::Verification::mutable_outputs, &v1::Verification::mutable_emulated_outputs,
     &v1::Verification::mutable_optimized_outputs});

template <typename Message>
class Parts {
 public:
  explicit Parts(Message first) { parts_.push_back(std::move(first)); }

  // The part that the next field, of `bytes`, goes into.
  Message& For(uint64_t bytes) {
    if (filled_ > kPartBytes) {
      parts_.emplace_back();
      filled_ = 0;
    }
    filled_ += bytes + kFieldOverhead;
    return parts_.back();
  }

  std::vector<Message> Take() && { return std::move(parts_); }

 private:
  std::vector<Message> parts_;
  uint64_t filled_ = 0;
};

}  // namespace

std::vector<v1::FileList> SplitFileList(std::span<const v1::File> files) {
  Parts<v1::FileList> parts({});
  for (const v1::File& file : files) *parts.For(file.ByteSizeLong()).add_files() = file;
  std::vector<v1::FileList> lists = std::move(parts).Take();
  for (v1::FileList& list : lists) list.set_more(&list != &lists.back());
  return lists;
}

std::vector<v1::Report> SplitReport(v1::Report report) {
  const auto take = [](auto* list) { return std::exchange(*list, {}); };
  auto variants = take(report.mutable_variants());
  const std::string chain = take(report.mutable_chain());
  auto passes = take(report.mutable_passes());
  auto warnings = take(report.mutable_warnings());
  auto losses = take(report.mutable_losses());
  auto kept = take(report.mutable_kept_nodes());
  v1::Verification lists;
  if (report.has_verification()) {
    v1::Verification& verification = *report.mutable_verification();
    for (const auto list : kComparisonLists) *(lists.*list)() = take((verification.*list)());
    *lists.mutable_layers() = take(verification.mutable_layers());
  }

  Parts<v1::Report> parts(std::move(report));
  const auto part_for = [&](const auto& entry) { return &parts.For(entry.ByteSizeLong()); };
  for (const v1::PassReport& pass : passes) *part_for(pass)->add_passes() = pass;
  for (const v1::TensorLoss& loss : losses) *part_for(loss)->add_losses() = loss;
  for (const v1::KeptNode& node : kept) *part_for(node)->add_kept_nodes() = node;
  for (const auto list : kComparisonLists) {
    for (const v1::OutputComparison& output : *(lists.*list)()) {
      *(part_for(output)->mutable_verification()->*list)()->Add() = output;
    }
  }
  for (const v1::LayerError& layer : lists.layers()) {
    *part_for(layer)->mutable_verification()->add_layers() = layer;
  }
  for (const std::string& warning : warnings) parts.For(warning.size()).add_warnings(warning);
  std::vector<v1::Report> all = std::move(parts).Take();
  // Quotes and defaults can make it longer than the message that it came in.
  if (chain.size() > kMaxChunkBytes) {
    all.back().add_warnings("the chain is too long to be repeated in the report.");
  } else if (!chain.empty()) {
    (chain.size() > kPartBytes ? all.emplace_back() : all.front()).set_chain(chain);
  }
  for (const v1::Report& variant : variants) {
    for (v1::Report& part : SplitReport(variant)) {
      part.set_variant(variant.variant());
      all.push_back(std::move(part));
    }
  }
  return all;
}

void AddReportPart(const v1::Report& part, v1::Report& report) {
  if (part.variant().empty()) return report.MergeFrom(part);
  auto& variants = *report.mutable_variants();
  const bool continues = !variants.empty() && variants.rbegin()->variant() == part.variant();
  (continues ? *variants.rbegin() : *variants.Add()).MergeFrom(part);
}

uint64_t TotalSize(std::span<const v1::File> files) {
  uint64_t total = 0;
  for (const v1::File& file : files) total += file.size();
  return total;
}

std::vector<ByteRange> WithheldOf(const v1::File& file) {
  std::vector<ByteRange> ranges;
  for (const v1::Range& range : file.withheld()) ranges.push_back({range.offset(), range.size()});
  return ranges;
}

uint64_t SizeOnDisk(uint64_t file_size, std::span<const ByteRange> holes) {
  constexpr uint64_t kBlock = 4 * kKiB;
  uint64_t blocks = 0;
  for (const ByteRange range : Gaps(holes, file_size)) {
    blocks += ((range.end() - 1) / kBlock) - (range.offset / kBlock) + 1;
  }
  return std::max<uint64_t>(blocks, 1) * kBlock;  // An empty file still takes an entry.
}

}  // namespace onnxmill
