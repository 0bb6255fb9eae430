#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxmill::stores {

// An answer of S3's protocol.
struct XmlAnswer {
  using Fields = std::map<std::string, std::string, std::less<>>;

  std::string root;
  Fields fields;
  std::vector<Fields> contents;  // Those of each element "Contents".
};

std::optional<XmlAnswer> ParseXml(std::string_view text);

}  // namespace onnxmill::stores
