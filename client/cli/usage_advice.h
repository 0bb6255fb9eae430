// Guesses what somebody meant who typed a command as other tools take it. Advice is empty, or a
// line break and a sentence.

#pragma once

#include <span>
#include <string>
#include <string_view>

namespace onnxmill::cli {

// For NAME:1,3,224,224.
std::string ShapeAdvice(std::string_view argument);

// For arguments that were refused. `commands` are the real ones.
std::string UsageAdvice(std::span<const std::string> arguments,
                        std::span<const std::string> commands);

}  // namespace onnxmill::cli
