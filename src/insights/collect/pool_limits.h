#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "insights/collect/connection.h"
#include "insights/collect/status.h"

namespace cistern::insights {

struct FullPoolCause {
  std::int64_t busy_servers = 0;
  std::map<std::string, std::int64_t> limits;  // by their labels under metric::kFullPoolLimit
};

// The tables of a console that tell why clients wait. The optional ones are Cistern's.
struct PoolLimits {
  Rows databases;
  Rows users;
  std::optional<Rows> hosts;
  std::optional<Rows> sizes;    // SHOW POOL_SIZES
  std::optional<Rows> reads;    // SHOW READS
  std::optional<Rows> servers;  // only where `reads` has rows

  // What keeps a pool from serving its waiting clients, or nothing if it is not for lack of room.
  // `waiting_class` is that of one of them, or empty.
  std::optional<FullPoolCause> cause_of_queue(const PoolState& whole,
                                              const std::string& waiting_class) const;

 private:
  std::optional<std::int64_t> chosen_size(const PoolState& pool) const;
  std::int64_t fixed_size(const PoolState& pool) const;
  PoolState on_busiest_host(PoolState pool) const;
  std::map<std::string, std::int64_t> caps_reached(const PoolState& pool) const;
};

}  // namespace cistern::insights
