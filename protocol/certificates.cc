#include "protocol/certificates.h"

#include <cstdlib>
#include <memory>

#include "base/text.h"
#include "grpc/credentials.h"
#include "openssl/crypto.h"
#include "openssl/pem.h"
#include "protocol/access.h"

namespace onnxmill {
namespace {

// The first object of its kind in `text`, or null.
template <typename Object>
std::unique_ptr<Object, void (*)(Object*)> ParsePem(const std::string& text,
                                                    Object* (*read)(BIO*, Object**,
                                                                    pem_password_cb*, void*),
                                                    void (*free)(Object*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> source(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  return {read(source.get(), nullptr, no_password, nullptr), free};
}

// Its cleanup would race with gRPC's threads, and now and then crash a job that has succeeded. gRPC
// asks for this too, but only OpenSSL's first use counts.
void KeepOpenSslAtExit(uint64_t further_options = 0) {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | further_options, nullptr);
}

}  // namespace

void SetUpTls() {
  KeepOpenSslAtExit(std::getenv("OPENSSL_CONF") == nullptr ? OPENSSL_INIT_NO_LOAD_CONFIG : 0);
  // gRPC still tries the system's authorities after this.
  grpc_set_ssl_roots_override_callback(
      [](char** /*roots*/) { return GRPC_SSL_ROOTS_OVERRIDE_FAIL_PERMANENTLY; });
}

absl::StatusOr<std::string> ReadCertificates(const std::filesystem::path& path) {
  KeepOpenSslAtExit();
  ABSL_ASSIGN_OR_RETURN(std::string text, ReadSecretFile(path));
  if (ParsePem(text, PEM_read_bio_X509, X509_free) != nullptr) return text;
  return Error(Reason::kBadUsage, Quote(path.native()),
               " holds no certificate in PEM form.\nIt should have a line \"-----BEGIN "
               "CERTIFICATE-----\".");
}

absl::StatusOr<KeyPair> ReadKeyPair(const std::filesystem::path& certificates,
                                    const std::filesystem::path& key) {
  KeyPair pair;
  ABSL_ASSIGN_OR_RETURN(pair.certificates, ReadCertificates(certificates));
  ABSL_ASSIGN_OR_RETURN(pair.key, ReadSecretFile(key));
  const auto parsed = ParsePem(pair.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (parsed == nullptr) {
    return Error(Reason::kBadUsage, Quote(key.native()),
                 " holds no private key in PEM form, or only one that has a password.");
  }
  if (X509_check_private_key(ParsePem(pair.certificates, PEM_read_bio_X509, X509_free).get(),
                             parsed.get()) != 1) {
    return Error(Reason::kBadUsage, Quote(key.native()),
                 " is not the key of the first certificate in ", Quote(certificates.native()), ".");
  }
  return pair;
}

}  // namespace onnxmill
