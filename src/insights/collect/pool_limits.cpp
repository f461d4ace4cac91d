#include "insights/collect/pool_limits.h"

#include "insights/text/units.h"
#include "insights/text/views.h"

namespace cistern::insights {

std::map<std::string, std::int64_t> PoolLimits::reached_by(const PoolState& pool) const {
  std::map<std::string, std::int64_t> reached;
  const auto check = [&](const char* setting, std::int64_t limit, std::int64_t used) {
    if (limit > 0 && used >= limit) reached[setting] = limit;
  };
  std::int64_t size = 0;
  for (int i = 0; i < databases.size(); ++i) {
    if (databases.text(i, "name") != pool.database) continue;
    size = databases.integer(i, "pool_size");
    check("max_db_connections", databases.integer(i, "max_connections"),
          databases.integer(i, "current_connections"));
  }
  for (int i = 0; i < users.size(); ++i) {
    if (users.text(i, "name") != pool.user) continue;
    size = parse_integer(trim(users.raw(i, "pool_size"))).value_or(size);
    check("max_user_connections", users.integer(i, "max_user_connections"),
          users.integer(i, "current_connections"));
  }
  for (int i = 0; hosts && i < hosts->size(); ++i) {
    if (hosts->text(i, "database") != pool.database) continue;
    check("max_connections_percent", hosts->integer(i, "max_servers"),
          hosts->integer(i, "servers"));
  }
  check("pool_size", size, pool.servers_active);
  return reached;
}

}  // namespace cistern::insights
