// PEM files, checked before gRPC gets them: it reports a bad one only as a failed handshake.

#pragma once

#include <filesystem>
#include <string>

#include "base/error.h"

namespace onnxmill {

struct KeyPair {
  std::string certificates;
  std::string key;
};

// For a program's main function. The OpenSSL and the gRPC that come with it would look for their
// settings and authorities in the folder where they were installed for the build.
void SetUpTls();

absl::StatusOr<std::string> ReadCertificates(const std::filesystem::path& path);

// Fails unless the key is that of the first certificate.
absl::StatusOr<KeyPair> ReadKeyPair(const std::filesystem::path& certificates,
                                    const std::filesystem::path& key);

}  // namespace onnxmill
