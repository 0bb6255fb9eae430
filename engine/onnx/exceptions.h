// libonnx and ONNX Runtime throw. Their exceptions stop here, but for std::bad_alloc: that says
// nothing about the model, and is the worker's to report.

#pragma once

#include <exception>
#include <new>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_replace.h"
#include "base/error.h"

namespace onnxmill {

// The whole message of what `call` throws, if it throws.
inline std::optional<std::string> ThrownBy(absl::FunctionRef<void()> call) {
  try {
    call();
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  }
}

// The status that `call` returns, or CANNOT_CONVERT with the message of what it throws. That
// may have names from the model in it, so it is kept to one line.
template <typename Call>
auto Catching(Call call) -> decltype(call()) {
  decltype(call()) result;
  if (const auto thrown = ThrownBy([&] { result = call(); })) {
    return Error(Reason::kCannotConvert, absl::StrReplaceAll(*thrown, {{"\n", " "}}));
  }
  return result;
}

}  // namespace onnxmill
