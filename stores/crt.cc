#include "stores/crt.h"

#include <cstdlib>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "aws/crt/Api.h"
#include "aws/io/channel.h"
#include "base/parallel.h"
#include "base/size.h"

namespace onnxmill::stores {
namespace {

struct Library {
  Library() { g_aws_channel_max_fragment_size = 256 * kKiB; }

  Aws::Crt::ApiHandle handle;
  Aws::Crt::Io::EventLoopGroup loops{static_cast<uint16_t>(DefaultThreads())};
  Aws::Crt::Io::DefaultHostResolver resolver{loops, /*maxHosts=*/16, /*maxTTL=*/30};
  Aws::Crt::Io::ClientBootstrap bootstrap{loops, resolver};
};

}  // namespace

Aws::Crt::Io::ClientBootstrap& Bootstrap() {
  static absl::NoDestructor<Library> library;
  return library->bootstrap;
}

aws_allocator* Allocator() {
  Bootstrap();
  return Aws::Crt::ApiAllocator();
}

std::string Environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const std::string_view value =
        absl::StripAsciiWhitespace(absl::NullSafeStringView(std::getenv(name)));
    if (!value.empty()) return std::string(value);
  }
  return "";
}

}  // namespace onnxmill::stores
