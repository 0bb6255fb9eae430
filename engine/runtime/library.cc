#include "engine/runtime/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "engine/runtime/api.h"

namespace onnxmill {
namespace {

const OrtApiBase*& LoadedLibrary() {
  static const OrtApiBase* library = nullptr;
  return library;
}

}  // namespace

absl::Status LoadRuntime(const std::filesystem::path& file) {
  std::error_code unused;
  // For a name without a folder, dlopen would search the system's libraries.
  const std::filesystem::path path =
      file.empty() ? std::filesystem::read_symlink("/proc/self/exe", unused).parent_path() /
                         "../lib/onnxmill/libonnxruntime.so"
                   : std::filesystem::absolute(file, unused);
  const auto refuse = [&](const std::string& why) {
    return Error(file.empty() ? Reason::kInternal : Reason::kBadUsage, "cannot run models with ",
                 Quote(path.native()), ": ", Shorten(Printable(why), 400), ".\n",
                 file.empty() ? "Install onnxmill again."
                              : "For `runtime`, name a library such as "
                                "onnxruntime/capi/libonnxruntime.so.1.26.0 in a Python package.");
  };
  // Its own switch comes too late: by then it has made a device id, and started to send.
  setenv("ORT_DISABLE_TELEMETRY", "1", /*replace=*/1);
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) return refuse(dlerror());
  auto* entry = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(handle, "OrtGetApiBase"));
  if (entry == nullptr) return refuse("it is not ONNX Runtime's library");
  const OrtApi* api = entry()->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    return refuse(absl::StrCat("its version is ", entry()->GetVersionString(),
                               ", and the oldest that will do is 1.", ORT_API_VERSION));
  }
  Ort::InitApi(api);
  LoadedLibrary() = entry();
  return absl::OkStatus();
}

std::string RuntimeVersion() {
  return LoadedLibrary() != nullptr ? Shorten(Printable(LoadedLibrary()->GetVersionString()), 64)
                                    : "";
}

}  // namespace onnxmill
