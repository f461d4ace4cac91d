// Sends the main executable's file calls to a FileCalls.
#pragma once

#include "cache/intercept/file_calls.h"
#include "cache/intercept/imports.h"

namespace cistern::cache {

enum class IoUring : bool { Unknown, OnlyReads };

// Fails if an executable with these imports could change a file out of our sight.
Result<void> check_imports(std::span<const Import> imports, IoUring io_uring);

// For the rest of the process's life, and that of its forks.
Result<void> install_hooks(FileCalls& calls);

}  // namespace cistern::cache
