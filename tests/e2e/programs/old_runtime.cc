// Stands in for a library of ONNX Runtime's that is too old. Its version says whether usage reports
// were off when it was loaded.

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "onnxruntime/core/session/onnxruntime_c_api.h"

namespace {

bool AreReportsOff() noexcept {
  const char* setting = std::getenv("ORT_DISABLE_TELEMETRY");
  return setting != nullptr && std::string_view(setting) == "1";
}

const bool kWereReportsOff = AreReportsOff();

constexpr OrtApiBase kBase = {
    [](uint32_t /*version*/) noexcept -> const OrtApi* { return nullptr; },
    []() noexcept { return kWereReportsOff ? "1.0 (reports off)" : "1.0 (reports on)"; }};

}  // namespace

const OrtApiBase* OrtGetApiBase() noexcept { return &kBase; }
