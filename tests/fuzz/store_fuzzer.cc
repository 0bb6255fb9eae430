// What a store answers, and the addresses that a user or a redirect gives.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "stores/origin.h"
#include "stores/url.h"
#include "stores/xml.h"
#include "tests/fuzz/fuzzing.h"

namespace onnxmill::stores {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text = AsText(data, size);
  if (const std::optional<XmlAnswer> answer = ParseXml(text)) {
    ABSL_CHECK_LE(answer->contents.size(), size);
  }
  Response response;
  response.headers["content-range"] = text;
  response.headers["link"] = text;
  response.address = "https://host/a/b?c";
  std::ignore = ContentRangeOf(response);

  const StorePath path = SplitUrl(text);
  ABSL_CHECK_LE(path.scheme.size() + path.top.size() + path.rest.size(), size);
  ABSL_CHECK(std::ranges::all_of(EncodePath(text), absl::ascii_isgraph));
  // Nothing of an address may break out of a request's first line or its Host header.
  const WebAddress base = ParseWebAddress(response.address).value_or(WebAddress());
  for (const std::string& it :
       {std::string(text), ResolveAddress(base, text), NextPageOf(response)}) {
    if (const std::optional<WebAddress> address = ParseWebAddress(it)) {
      ABSL_CHECK(std::ranges::all_of(address->authority + address->target, absl::ascii_isgraph));
      ABSL_CHECK(address->target.starts_with('/'));
    }
  }
  return 0;
}

}  // namespace onnxmill::stores
