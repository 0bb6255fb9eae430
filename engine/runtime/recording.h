// What a model meets when outputs are fed back to it, or go on to another model.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/ir/model.h"
#include "engine/runtime/session.h"

namespace onnxmill {

// A step's feed of this prefix is for the follower's input that the rest of its name gives. The
// follower's scores come out under the prefix too.
inline constexpr std::string_view kForTheFollower = "the decoder's ";

// The decoder behind an encoder. It reads the whole text that the originals generated.
struct Follower {
  Model model;
  std::optional<Model> converted;  // Takes its place behind the encoder that is judged.
  std::string encoded;             // The encoder's output,
  std::string input;               // the input that takes it,
  std::string scores;              // and the output that decides.
};

struct Recording {
  struct Step {
    std::string name;
    std::function<absl::StatusOr<Feeds>()> read;  // By the names in the job's input.
  };

  std::vector<Step> steps;
  // If not, several come from one sample, and they prove less than their number says.
  bool are_independent = false;
  std::optional<Follower> follower;
  // The outputs that are another decoder's caches, each with its input there.
  std::map<std::string, std::string> caches;
  std::vector<std::string> warnings;
};

}  // namespace onnxmill
