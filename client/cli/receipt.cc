#include "client/cli/receipt.h"

#include <optional>
#include <string>
#include <utility>

#include "base/parallel.h"
#include "base/size.h"
#include "client/exchange.h"
#include "client/sha256.h"
#include "files/staged_output.h"
#include "onnxmill/receipt/v1/receipt.pb.h"

namespace onnxmill::cli {
namespace {

constexpr size_t kSumBytes = 64;
constexpr int kLooksAtOnce = 8;

// It is hidden, so that a job on the output's folder does not carry it along.
std::filesystem::path ReceiptPathOf(const client::Job& job) {
  if (IsFolder(job.input)) return job.target / ".onnxmill-receipt";
  return job.target.parent_path() / (".onnxmill-receipt-" + job.target.filename().native());
}

// A rename changes neither.
std::string VersionOfOutput(const FileStamp& it) {
  return absl::StrCat(it.size, " ", it.modified_ns, " ", it.version);
}

absl::Status CheckIsThere(const std::filesystem::path& path, const std::string& version) {
  const absl::StatusOr<FileStamp> now = CurrentStampOf(path);
  return now.ok() && VersionOfOutput(*now) == version ? absl::OkStatus() : absl::NotFoundError("");
}

std::optional<v1::Report> EarlierReport(const std::filesystem::path& path, const std::string& key) {
  if (StampOf(path).value_or(FileStamp()).size > client::kMaxReportBytes) return std::nullopt;
  const std::string bytes = ReadWhole(path).value_or("");
  const std::string_view body = std::string_view(bytes).substr(std::min(kSumBytes, bytes.size()));
  receipt::v1::Receipt receipt;
  if (client::Sha256Of(body).value_or("?") != bytes.substr(0, kSumBytes) ||
      !receipt.ParseFromString(body) || receipt.key() != key || receipt.outputs().empty()) {
    return std::nullopt;
  }
  const absl::Status are_there = ParallelFor(kLooksAtOnce, receipt.outputs_size(), [&](size_t i) {
    const receipt::v1::Output& output = receipt.outputs(static_cast<int>(i));
    return CheckIsThere(path.parent_path() / output.name(), output.version());
  });
  return are_there.ok() ? std::optional(receipt.report()) : std::nullopt;
}

absl::Status WriteWhole(const std::filesystem::path& path, std::string_view bytes) {
  if (IsUrl(path)) {
    ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(path));
    PendingOutput output = {.is_model = false};
    ABSL_ASSIGN_OR_RETURN(output.file, stores->Create(path, bytes.size(), output.is_model));
    ABSL_RETURN_IF_ERROR(output.file->Append(bytes));
    ABSL_RETURN_IF_ERROR(output.file->Close());
    return stores->Commit({&output, 1}).status();
  }
  ABSL_ASSIGN_OR_RETURN(const StagedOutput staged, StagedOutput::Create(path));
  ABSL_ASSIGN_OR_RETURN(const File file, File::Create(NumberedFile(staged.folder(), 0), path));
  ABSL_RETURN_IF_ERROR(file.Write(0, bytes));
  const OutputName name = {path.filename(), true};
  return staged.Commit({&name, 1}).status();
}

absl::Status WriteReceipt(const std::filesystem::path& path, const std::string& key,
                          std::span<const WrittenFile> files, const v1::Report& report) {
  receipt::v1::Receipt receipt;
  receipt.set_key(key);
  *receipt.mutable_report() = report;
  for (const WrittenFile& file : files) {
    receipt::v1::Output& output = *receipt.add_outputs();
    output.set_name(file.path.lexically_proximate(path.parent_path()).native());
    output.set_version(VersionOfOutput(file.stamp));
  }
  const std::string body = receipt.SerializeAsString();
  ABSL_ASSIGN_OR_RETURN(const std::string sum, client::Sha256Of(body));
  return WriteWhole(path, sum + body);
}

}  // namespace

absl::StatusOr<v1::Report> RunIfChanged(
    const Request& request, client::Converter& converter,
    absl::FunctionRef<absl::StatusOr<v1::Report>(std::vector<WrittenFile>&)> run) {
  ABSL_ASSIGN_OR_RETURN(const std::string key, KeyOf(request, converter));
  const std::filesystem::path path = ReceiptPathOf(request.job);
  if (std::optional<v1::Report> earlier = EarlierReport(path, key); earlier && !key.empty()) {
    earlier->set_reused(true);
    return *std::move(earlier);
  }
  std::vector<WrittenFile> written;
  ABSL_ASSIGN_OR_RETURN(v1::Report report, run(written));
  absl::Status kept = absl::NotFoundError("a server names no version of an input.");
  if (!key.empty()) {
    // An input may have changed just before the job read it, or a server was upgraded.
    kept = KeyOf(request, converter).value_or("") == key
               ? WriteReceipt(path, key, written, report)
               : absl::AbortedError("an input or the build has changed.");
  }
  if (!kept.ok()) {
    report.add_warnings(
        absl::StrCat("no receipt was written, so the same job will run again: ", kept.message()));
  }
  return report;
}

}  // namespace onnxmill::cli
