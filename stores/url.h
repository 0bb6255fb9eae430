#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace onnxmill::stores {

// A name in a store is text as it stands: nothing in it is an escape or a query.
struct StorePath {
  std::string_view scheme;
  std::string_view top;   // The bucket, the owner or the host.
  std::string_view rest;  // After the slash that follows.
};

StorePath SplitUrl(std::string_view url);
// Up to its last slash, and with it.
std::string PrefixOf(const std::string& url);

// An address of HTTP.
struct WebAddress {
  bool is_secure;
  std::string host;
  uint32_t port;
  std::string authority;  // As the Host header has it.
  std::string target;     // The path and the query.

  std::string origin() const { return (is_secure ? "https://" : "http://") + authority; }
};

// Empty for anything else, and for one with a user's name in it.
std::optional<WebAddress> ParseWebAddress(std::string_view url);

// Where a Location or a Link of the answer to `base` leads.
std::string ResolveAddress(const WebAddress& base, std::string_view reference);

// The first keeps slashes.
std::string EncodePath(std::string_view path);
std::string EncodeValue(std::string_view value);

}  // namespace onnxmill::stores
