#include "tests/support/sandbox.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "tests/support/status.h"

namespace onnxmill {

namespace fs = std::filesystem;

Sandbox::Sandbox()
    : folder_(Must(TempFolder::Create(fs::temp_directory_path(), "onnxmill-test-"))) {}

fs::path Sandbox::Write(std::string_view name, std::string_view bytes) const {
  fs::path file = *this / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

fs::path Sandbox::Folder(std::string_view name) const {
  fs::create_directories(*this / name);
  return *this / name;
}

std::string Sandbox::Read(std::string_view name) const { return ReadBytes(*this / name); }

std::vector<std::string> Sandbox::List(std::string_view name) const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(*this / name)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string ReadBytes(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

}  // namespace onnxmill
