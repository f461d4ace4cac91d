#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/wire/time.h"

namespace cistern {

// Counts durations in buckets that are under a fifth apart, four to each doubling.
class Latencies {
 public:
  static constexpr std::size_t kBuckets = 105;  // from 32 µs; the last takes all over 30 minutes

  // The longest duration that a bucket takes.
  static Duration bound(std::size_t bucket);

  void add(Duration duration);
  Latencies& operator+=(const Latencies& other);

  const std::array<std::uint64_t, kBuckets>& buckets() const { return buckets_; }
  // The bound that this share of the durations are within; zero if there are none.
  Duration percentile(double share) const;

 private:
  std::array<std::uint64_t, kBuckets> buckets_{};
};

// Counts by name, for the first few names. Any others count as "other".
class Tally {
 public:
  void add(std::string_view name, std::uint64_t times = 1);
  Tally& operator+=(const Tally& other);
  // "name:count name:count", in the order of the names.
  std::string text() const;

 private:
  std::vector<std::pair<std::string, std::uint64_t>> counts_;
};

// What is counted of the statements with one fingerprint.
struct QueryCounts {
  std::uint64_t calls = 0;   // that a server ran
  std::uint64_t errors = 0;  // with those that the pooler gave instead
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
  std::uint64_t pins = 0;
  Duration time{};
  Duration wait{};
  Tally error_codes;
  Tally hosts;
  Latencies latencies;

  bool empty() const { return calls + errors + pins == 0 && wait == Duration::zero(); }
  void add_error(std::string_view code) {
    ++errors;
    error_codes.add(code);
  }
  QueryCounts& operator+=(const QueryCounts& other);
};

// One fingerprint in one database.
struct QueryRow {
  std::string database;
  std::uint64_t fingerprint = 0;
  std::string text;  // without literals, in UTF-8
  QueryCounts counts;
};

}  // namespace cistern
