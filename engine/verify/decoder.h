// What makes a model a language model that can go on from its own tokens.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/samples/samples.h"

namespace onnxmill {

struct Decoder {
  // Empty unless the model takes any number of tokens, needs nothing that does not follow from
  // them, and scores a vocabulary. Whether one without a cache is causal shows only when it runs.
  static std::optional<Decoder> Of(const Model& model, std::vector<ModelInput> inputs);

  // For `rows` texts of one length, one after another in `ids`, that go on from `caches`.
  Feeds FeedsFor(std::span<const int64_t> ids, int64_t rows, Feeds caches = {}) const;

  // How often each token is in the samples.
  absl::StatusOr<std::vector<uint64_t>> CountTokens(const Samples& samples) const;

  std::vector<ModelInput> inputs;
  std::string tokens;                         // An input,
  std::string scores;                         // an output,
  std::map<std::string, std::string> caches;  // and the input that takes each other output back.
  int64_t vocabulary = 0;
  bool takes_a_batch = false;
};

}  // namespace onnxmill
