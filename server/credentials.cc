#include "server/credentials.h"

#include <utility>
#include <vector>

#include "base/duration.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "protocol/certificates.h"
#include "server/log.h"

namespace onnxmill {
namespace {

namespace tls = grpc::experimental;

class Loader {
 public:
  explicit Loader(TlsFiles files) : files_(std::move(files)) {}

  const auto& provider() const { return provider_; }

  absl::Status Load() {
    ABSL_ASSIGN_OR_RETURN(const KeyPair pair, ReadKeyPair(files_.certificate, files_.key));
    std::string authorities;
    if (!files_.client_ca.empty()) {
      ABSL_ASSIGN_OR_RETURN(authorities, ReadCertificates(files_.client_ca));
    }
    if (pair.certificates == certificates_ && authorities == authorities_) return absl::OkStatus();
    if (!authorities.empty()) ABSL_RETURN_IF_ERROR(provider_->UpdateRoot(authorities));
    ABSL_RETURN_IF_ERROR(provider_->UpdateIdentityKeyCertPair(
        std::vector<tls::IdentityKeyOrSignerCertPair>{{pair.key, pair.certificates}}));
    certificates_ = pair.certificates;
    authorities_ = std::move(authorities);
    return absl::OkStatus();
  }

  void operator()(const std::stop_token& stop) {
    for (absl::Status last; Sleep(std::chrono::seconds(1), stop);) {
      const absl::Status status = Load();
      if (std::exchange(last, status) == status || status.ok()) continue;
      Log(Severity::kError, "tls",
          absl::StrCat(status.message(), " The last good files stay in use."));
    }
  }

 private:
  TlsFiles files_;
  std::shared_ptr<tls::InMemoryCertificateProvider> provider_ =
      std::make_shared<tls::InMemoryCertificateProvider>();
  std::string certificates_;
  std::string authorities_;
};

}  // namespace

absl::StatusOr<Credentials> Credentials::Open(const TlsFiles& files) {
  Credentials result;
  if (files.certificate.empty()) {
    result.credentials_ = grpc::InsecureServerCredentials();
    return result;
  }
  Loader loader(files);
  ABSL_RETURN_IF_ERROR(loader.Load());
  ABSL_ASSIGN_OR_RETURN(auto options, tls::TlsServerCredentialsOptions::Create(loader.provider()));
  if (!files.client_ca.empty()) {
    options.set_root_certificate_provider(loader.provider());
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  result.credentials_ = tls::TlsServerCredentials(options);
  result.reloader_ = std::jthread(std::move(loader));
  return result;
}

}  // namespace onnxmill
