#include "proto/message_parts.h"

#include <string>
#include <utility>

#include "base/size.h"

namespace onnxmill {
namespace {

constexpr uint64_t kPartBytes = 256 * kKiB;
// A tag and a length.
constexpr uint64_t kFieldOverhead = 6;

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
  auto passes = std::exchange(*report.mutable_passes(), {});
  auto warnings = std::exchange(*report.mutable_warnings(), {});
  Parts<v1::Report> parts(std::move(report));
  for (v1::PassReport& pass : passes) {
    v1::Report& part = parts.For(pass.ByteSizeLong());
    *part.add_passes() = std::move(pass);
  }
  for (const std::string& warning : warnings) parts.For(warning.size()).add_warnings(warning);
  return std::move(parts).Take();
}

uint64_t TotalSize(std::span<const v1::File> files) {
  uint64_t total = 0;
  for (const v1::File& file : files) total += file.size();
  return total;
}

}  // namespace onnxmill
