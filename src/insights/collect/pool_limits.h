#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "insights/collect/connection.h"
#include "insights/collect/status.h"

namespace cistern::insights {

// A console's SHOW DATABASES, SHOW USERS and, from Cistern, SHOW HOSTS.
struct PoolLimits {
  Rows databases;
  Rows users;
  std::optional<Rows> hosts;

  // The settings that keep `pool` from opening another server, each with its value.
  std::map<std::string, std::int64_t> reached_by(const PoolState& pool) const;
};

}  // namespace cistern::insights
