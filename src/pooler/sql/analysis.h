#pragma once

#include <cstdint>
#include <string_view>

#include "pooler/sql/effects.h"

namespace cistern {

// All that a text of SQL says by itself, in the default dialect.
struct SqlAnalysis {
  static SqlAnalysis of(std::string_view sql);
  bool operator==(const SqlAnalysis&) const = default;

  SqlEffects effects;
  std::uint64_t fingerprint = 0;
  bool is_one_query = false;  // a single SELECT, WITH, VALUES or TABLE
  effect::Flags reading = 0;  // of that query; see reading.h
  // It is a SELECT whose own text writes and locks nothing, and asks nothing about its server.
  bool only_reads = false;
};

inline constexpr std::size_t kLongestAnalysed = 8 << 10;

// The same as SqlAnalysis::of, but each thread remembers its results. So a statement is analysed
// once, however often it is sent and whatever its constants. Null if `sql` is too long for that.
// The result lasts until the thread's next call.
const SqlAnalysis* analyse_sql(std::string_view sql);

// A longer statement is known by this much of it, which a link waits for even where it streams.
inline constexpr std::size_t kLongestFingerprinted = 64 << 10;
std::uint64_t fingerprint_of(std::string_view sql);

}  // namespace cistern
