#include "client/sha256.h"

#include <array>
#include <utility>

#include "absl/strings/escaping.h"
#include "client/converter.h"
#include "files/store.h"
#include "openssl/evp.h"
#include "openssl/sha.h"

namespace onnxmill::client {

Sha256::Sha256() : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {}

absl::StatusOr<Sha256> Sha256::Begin() {
  Sha256 hash;
  if (EVP_DigestInit(hash.state_.get(), EVP_sha256()) == 1) return hash;
  return Error(Reason::kInternal, "OpenSSL has no SHA-256.\nCheck what $OPENSSL_CONF names.");
}

void Sha256::Add(std::string_view bytes) {
  EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size());
}

std::string Sha256::Hex() && {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal(state_.get(), digest.data(), nullptr);
  return absl::BytesToHexString(std::string(digest.begin(), digest.end()));
}

absl::StatusOr<std::string> Sha256Of(std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(Sha256 hash, Sha256::Begin());
  hash.Add(bytes);
  return std::move(hash).Hex();
}

absl::StatusOr<std::string> Sha256Of(const ModelFile& file, const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source,
                        OpenSource(file.path, file.name));
  ABSL_ASSIGN_OR_RETURN(Sha256 hash, Sha256::Begin());
  ABSL_RETURN_IF_ERROR(
      source->Stream({0, file.stamp.size}, kBlockBytes, [&](const absl::Cord& block) {
        for (const std::string_view piece : block.Chunks()) hash.Add(piece);
        return stop.stop_requested() ? Cancelled() : absl::OkStatus();
      }));
  return std::move(hash).Hex();
}

}  // namespace onnxmill::client
