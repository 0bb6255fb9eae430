// Hides ThreadSanitizer from protobuf, which would add a member to every message. The prebuilt
// libraries' messages have none.
#pragma once
#pragma GCC system_header

#include_next "absl/base/config.h"

#undef ABSL_HAVE_THREAD_SANITIZER
