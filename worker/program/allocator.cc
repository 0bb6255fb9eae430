// Replaces operator new and delete, for libonnx too. Its checker and inference make several small
// objects for each node, and on a large graph glibc's allocator took a quarter of the job's time.

#include <cerrno>
#include <cstdlib>

#include "base/process.h"
#include "mimalloc-new-delete.h"  // IWYU pragma: keep

namespace {

// The prebuilt mimalloc does not see std::set_new_handler, and would abort.
void OnError(int error, void* /*unused*/) {
  if (error == ENOMEM || error == EOVERFLOW) std::_Exit(onnxmill::kOutOfMemoryExit);
}

[[maybe_unused]] const bool kRegistered = (mi_register_error(OnError, nullptr), true);

}  // namespace

// mimalloc serves malloc too, but leaves this one to glibc, which then has nothing to give back.
extern "C" int malloc_trim(size_t /*pad*/) noexcept {  // NOLINT(readability-identifier-naming)
  mi_collect(/*force=*/true);
  return 1;
}
