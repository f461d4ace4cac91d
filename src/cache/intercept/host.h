// What the file hooks need from the server.
#pragma once

#include "cache/store/store.h"
#include "cache/store/tally.h"

namespace cistern::cache {

// Called from inside file calls, even in critical sections: no method may raise an error, throw or
// allocate from the server's memory.
class Host {
 public:
  virtual ~Host() = default;

  virtual Lsn redo_pointer() = 0;
  virtual bool verifying() = 0;
  virtual uint64_t temp_limit() = 0;

  // Who should write the pages that this process admits.
  virtual Store::Writer writer() = 0;
  virtual void wake_filler() = 0;

  // True while this process performs reads that were counted when they were issued.
  virtual bool reading_for_others() = 0;
  virtual void count_for_statement(const Usage& usage) = 0;
  // May come later than the reads, even as the process exits.
  virtual void count_for_file(const Fork& fork, const Usage& usage) = 0;

  virtual void begin_tier_wait() = 0;
  virtual void end_tier_wait() = 0;
};

}  // namespace cistern::cache
