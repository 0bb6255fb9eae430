// The inputs that follow from a sample's others, so that a language model needs only its tokens.

#pragma once

#include <optional>
#include <span>

#include "engine/samples/model_inputs.h"

namespace onnxmill {

// A mask of ones, an empty cache, positions in order, or token types or a first state of zero, in
// the sizes that go with `given`. Empty for an input of any other role, and where its sizes do not
// follow.
std::optional<Tensor> FillIn(const ModelInput& input, std::span<const ModelInput> inputs,
                             const Feeds& given);

// Adds what FillIn gives for each input that needs a value and has none. Returns the first of those
// that does not follow from the feeds, or null.
const ModelInput* FillInTheRest(std::span<const ModelInput> inputs, Feeds& feeds);

}  // namespace onnxmill
