#pragma once

#include <optional>
#include <span>

#include "pooler/pool/pool.h"

namespace cistern {

// What a pool's groups did over a stretch of time.
class Throughput {
 public:
  Throughput() = default;
  // The difference between two reports that were made `length` apart.
  Throughput(std::span<const GroupReport> before, std::span<const GroupReport> after,
             Seconds length);

  Throughput& operator+=(const Throughput& other);

  bool is_measured() const { return length_ > Seconds::zero(); }
  std::uint64_t finished() const;
  double rate() const;  // of those, a second
  double busy() const;  // the servers that were in use, on average

  // In these three each group counts by its server time. By its requests, a pool's many short
  // transactions would hide its long ones.

  // How long a request keeps its server; zero if none has finished.
  Seconds hold() const;
  // The share of requests that had to queue.
  double pressure() const;
  // By how much the rate rises with the servers in use, from `lower` to this: 1 if in proportion, 0
  // if not at all, and less if it falls. Nothing if the two are too much alike to tell.
  std::optional<double> gain_over(const Throughput& lower) const;

 private:
  double rate_of(std::size_t group) const;

  std::vector<GroupTotals> groups_;  // in the pool's order
  Seconds length_{};
};

}  // namespace cistern
