// Stands in for the server in tests.
#pragma once

#include <functional>

#include "cache/intercept/host.h"

namespace cistern::cache {

struct FakeHost : Host {
  Lsn redo_pointer() override {
    if (after_io) std::exchange(after_io, nullptr)();
    return 0;
  }
  bool verifying() override { return verify; }
  uint64_t temp_limit() override { return limit; }
  Store::Writer writer() override { return Store::Writer::Filler; }
  void wake_filler() override { ++wakes; }
  bool reading_for_others() override { return false; }
  void count_for_statement(const Usage& usage) override { statement += usage; }
  void count_for_file(const Fork& /*fork*/, const Usage& usage) override { total += usage; }
  void begin_tier_wait() override {}
  void end_tier_wait() override {}

  std::function<void()> after_io;  // Runs once, between a call on storage and the cache's part.
  bool verify = true;
  uint64_t limit = 4 * kPageSize;
  int wakes = 0;
  Usage statement;
  Usage total;
};

}  // namespace cistern::cache
