#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace cistern::insights {

// What poolers counted of a statement. It adds up over periods and poolers, as percentiles do not.
struct Traffic {
  std::int64_t calls = 0, errors = 0, wait_us = 0;
  // Calls by duration: bucket k takes those of up to 2^(k/4) µs.
  std::map<std::int64_t, std::int64_t> latencies;
  std::map<std::string, std::int64_t> error_codes;

  static std::int64_t bucket_of(double upper_bound_us);

  void add(const Traffic& other, std::int64_t times = 1);
  // The bound that this share of the calls were within.
  std::optional<double> percentile_ms(double share) const;
};

// What one pooler counted in the `seconds` before a sample.
struct TrafficReading {
  static constexpr std::int64_t kLongest = 20;

  std::int64_t seconds = 1;
  std::map<std::string, Traffic> statements;
};

}  // namespace cistern::insights
