// A chain as text or as a file. One that is valid has a canonical form, which validation leaves as
// it is, and which can be written and read again.

#include <algorithm>

#include "protocol/chain_validation.h"
#include "tests/fuzz/fuzzing.h"

namespace onnxmill {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const v1::Capabilities kCatalogue = SmallCatalogue();
  CheckRefusal(ParseChain(AsText(data, size)).status());
  absl::StatusOr<Chain> chain = ParseChainFile(AsText(data, size));
  if (chain.ok()) chain = ValidateChain(*chain, kCatalogue);
  CheckRefusal(chain.status());
  if (!chain.ok()) return 0;

  const auto bytes = [](const v1::Pass& pass) { return pass.SerializeAsString(); };
  ABSL_CHECK(
      std::ranges::equal(*chain, ValidateChain(*chain, kCatalogue).value(), {}, bytes, bytes));
  ABSL_CHECK(std::ranges::equal(*chain, ParseChain(FormatChain(*chain)).value(), {}, bytes, bytes));
  for (const v1::Pass& pass : *chain) ABSL_CHECK(v1::Pass().ParseFromString(bytes(pass)));
  return 0;
}

}  // namespace onnxmill
