#include "client/checksums.h"

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/parallel.h"
#include "files/byte_range.h"
#include "openssl/evp.h"
#include "openssl/sha.h"

namespace onnxmill::client {
namespace {

absl::StatusOr<std::string> Sha256Of(const ModelFile& source, const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(source.path, source.name));
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit(hash.get(), EVP_sha256()) != 1) {
    return Error(Reason::kInternal, "OpenSSL has no SHA-256.\nCheck what $OPENSSL_CONF names.");
  }
  std::string buffer(kBlockBytes, '\0');
  for (const ByteRange block : Cut({0, source.stamp.size}, kBlockBytes)) {
    if (stop.stop_requested()) return Cancelled();
    ABSL_RETURN_IF_ERROR(file.Read(block.offset, {buffer.data(), block.size}));
    EVP_DigestUpdate(hash.get(), buffer.data(), block.size);
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal(hash.get(), digest.data(), nullptr);
  return absl::BytesToHexString(std::string(digest.begin(), digest.end()));
}

}  // namespace

absl::Status AddChecksums(const JobFiles& files, std::span<const v1::File> outputs,
                          const std::stop_token& stop, v1::Report& report) {
  struct Entry {
    ModelFile file;
    google::protobuf::Map<std::string, std::string>* table;
    std::string sum;
  };
  std::vector<Entry> entries;
  for (const ModelFile& file : files.inputs()) {
    entries.push_back({file, report.mutable_input()->mutable_sha256()});
  }
  for (const ModelFile& file : files.samples()) {
    entries.push_back({file, report.mutable_samples_sha256()});
  }
  v1::Report* result = &report;
  for (int variants = 0, index = 0; const v1::File& file : outputs) {
    if (index > 0 && file.role() == v1::FILE_ROLE_MODEL) {
      result = report.mutable_variants(variants++);
    }
    entries.push_back(
        {{file.name(), NumberedFile(files.staging_folder(), index++), {.size = file.size()}},
         result->mutable_output()->mutable_sha256()});
  }
  ABSL_RETURN_IF_ERROR(ParallelFor(DefaultThreads(), entries.size(), [&](size_t i) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(entries[i].sum, Sha256Of(entries[i].file, stop));
    return absl::OkStatus();
  }));
  for (const Entry& entry : entries) (*entry.table)[entry.file.name] = entry.sum;
  return absl::OkStatus();
}

}  // namespace onnxmill::client
