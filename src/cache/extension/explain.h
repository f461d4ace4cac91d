// Adds tier hits and storage reads to EXPLAIN (ANALYZE, BUFFERS).
#pragma once

namespace cistern::cache {

void install_explain_hooks();

}  // namespace cistern::cache
