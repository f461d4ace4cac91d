// PostgreSQL 18 hands reads to I/O workers or to io_uring. This keeps back those that the cache can
// answer, so that they are hits and are counted for the query that made them.
#pragma once

namespace cistern::cache {

// For the postmaster, once the runtime is up. Does nothing before 18.
void attach_to_async_reads();

}  // namespace cistern::cache
