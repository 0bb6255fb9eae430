// Replaces operator new and delete, for libonnx too. Its checker and inference make several small
// objects for each node, and on a large graph glibc's allocator took a quarter of the job's time.

#include "mimalloc-new-delete.h"  // IWYU pragma: keep
