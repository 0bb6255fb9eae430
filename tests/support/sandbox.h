#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "files/temp_folder.h"

namespace onnxmill {

// A folder for one test's files.
class Sandbox {
 public:
  Sandbox();

  const std::filesystem::path& path() const { return folder_.path(); }
  std::filesystem::path operator/(std::string_view name) const { return path() / name; }

  // These create the folders on the way, and return the full path.
  std::filesystem::path Write(std::string_view name, std::string_view bytes) const;
  std::filesystem::path Folder(std::string_view name) const;

  std::string Read(std::string_view name) const;
  // Everything in a subfolder, hidden entries too, sorted.
  std::vector<std::string> List(std::string_view name) const;

 private:
  TempFolder folder_;
};

std::string ReadBytes(const std::filesystem::path& path);

}  // namespace onnxmill
