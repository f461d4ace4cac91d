#include "insights/collect/pool_limits.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "insights/history/sample.h"
#include "insights/text/units.h"
#include "insights/text/views.h"

namespace cistern::insights {
namespace {

// Cistern's clients also wait briefly for other things than room, such as a standby to catch up.
constexpr double kShortestQueueMs = 100;
// The part of a pool that Cistern may keep from long work, for short work.
constexpr std::int64_t kPercentLeftFree = 15;

std::optional<int> row_with(const Rows& rows, const char* column, const std::string& value) {
  for (int i = 0; i < rows.size(); ++i) {
    if (rows.text(i, column) == value) return i;
  }
  return std::nullopt;
}

bool is_of_pool(const Rows& rows, int row, const PoolState& pool) {
  return rows.text(row, "database") == pool.database && rows.text(row, "user") == pool.user;
}

}  // namespace

std::optional<FullPoolCause> PoolLimits::cause_of_queue(const PoolState& whole,
                                                        const std::string& waiting_class) const {
  const PoolState pool = on_busiest_host(whole);
  const std::int64_t busy = pool.servers_active, size = fixed_size(pool);
  const bool lasting = !hosts || pool.longest_wait_ms >= kShortestQueueMs;
  const auto chosen = chosen_size(pool);
  const std::int64_t left_free = std::max<std::int64_t>(1, size * kPercentLeftFree / 100);
  const bool spare = pool.servers_idle > 0;
  const bool holds_back_spare = hosts && spare && lasting && busy >= size - left_free;

  FullPoolCause cause{busy};
  // A pool that sizes itself keeps some servers open that it does not lend.
  if (!spare || chosen || holds_back_spare) cause.limits = caps_reached(pool);
  if (!chosen && busy > 0 && size > 0 && (holds_back_spare || (!spare && busy >= size))) {
    cause.limits["pool_size"] = size;
  }
  if (!cause.limits.empty()) return cause;

  // Clients also wait while the pool is paused, or its server is down.
  if (busy == 0) return std::nullopt;
  if (chosen && (busy >= *chosen || (lasting && waiting_class.empty()))) {
    cause.limits.emplace(metric::kAutoSize, *chosen);
  } else if (lasting && !waiting_class.empty()) {
    cause.limits.emplace(std::string(metric::kClassPrefix) + waiting_class, 0);
  } else if (lasting && !spare) {
    cause.limits.emplace(metric::kNoLimit, 0);
  } else {
    return std::nullopt;
  }
  return cause;
}

std::optional<std::int64_t> PoolLimits::chosen_size(const PoolState& pool) const {
  for (int i = 0; sizes && i < sizes->size(); ++i) {
    if (is_of_pool(*sizes, i, pool)) return sizes->integer(i, "pool_size");
  }
  return std::nullopt;
}

std::int64_t PoolLimits::fixed_size(const PoolState& pool) const {
  const auto database = row_with(databases, "name", pool.database);
  const std::int64_t size = database ? databases.integer(*database, "pool_size") : 0;
  const auto user = row_with(users, "name", pool.user);
  return user ? parse_integer(trim(users.raw(*user, "pool_size"))).value_or(size) : size;
}

// Where reads go to standbys, each host has a pool of the full size, and SHOW POOLS adds them up.
PoolState PoolLimits::on_busiest_host(PoolState pool) const {
  if (!servers || !row_with(*reads, "database", pool.database)) return pool;
  std::map<std::pair<std::string_view, std::int64_t>, std::pair<std::int64_t, std::int64_t>> counts;
  for (int i = 0; i < servers->size(); ++i) {
    if (!is_of_pool(*servers, i, pool)) continue;
    auto& [busy, idle] = counts[{servers->raw(i, "addr"), servers->integer(i, "port")}];
    ++(servers->raw(i, "state") == "active" ? busy : idle);
  }
  pool.servers_active = pool.servers_idle = 0;
  for (const auto& [host, count] : counts) {
    if (count.first > pool.servers_active) std::tie(pool.servers_active, pool.servers_idle) = count;
  }
  return pool;
}

std::map<std::string, std::int64_t> PoolLimits::caps_reached(const PoolState& pool) const {
  std::map<std::string, std::int64_t> reached;
  const auto check = [&](std::string_view setting, std::int64_t limit, std::int64_t used) {
    if (limit > 0 && used >= limit) reached[std::string(setting)] = limit;
  };
  if (const auto row = row_with(databases, "name", pool.database)) {
    check("max_db_connections", databases.integer(*row, "max_connections"),
          databases.integer(*row, "current_connections"));
  }
  if (const auto row = row_with(users, "name", pool.user)) {
    check("max_user_connections", users.integer(*row, "max_user_connections"),
          users.integer(*row, "current_connections"));
  }
  for (int i = 0; hosts && i < hosts->size(); ++i) {
    if (hosts->text(i, "database") != pool.database) continue;
    check(chosen_size(pool) ? metric::kAutoCeiling : "max_connections_percent",
          hosts->integer(i, "max_servers"), hosts->integer(i, "servers"));
  }
  return reached;
}

}  // namespace cistern::insights
