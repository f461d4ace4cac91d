#include "pooler/control/room_watch.h"

#include "pooler/backend/internal_query.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

// Any role may read these. reserved_connections came with PostgreSQL 16.
constexpr std::string_view kRoomSql =
    "SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_setting('max_connections'),"
    " pg_catalog.current_setting('superuser_reserved_connections'),"
    " pg_catalog.current_setting('reserved_connections', true),"
    " pg_catalog.count(*) FROM pg_catalog.pg_stat_get_backend_idset() AS b (id)"
    " WHERE pg_catalog.pg_stat_get_backend_dbid(id) OPERATOR(pg_catalog.<>) 0";

// Zeros if there is none.
std::array<int, 5> numbers_in(std::string_view replies) {
  Reader reader = first_row(replies);
  std::array<int, 5> row{};
  for (int& value : row) value = text::whole_number<int>(reader.value().value_or("")).value_or(0);
  return row;
}

}  // namespace

void RoomWatch::mark_hosts(const Hosts& hosts) {
  for (const auto& host : hosts.all()) host->has_sized_pool = false;
  for (const auto& [id, pool] : pools_) pool.mark_hosts();
}

void RoomWatch::tick() {
  for (const auto& [id, pool] : pools_) {
    if (!pool.settings().auto_size || pool.paused() || pool.servers().empty()) continue;
    const Duration period = pool.pool().census().waiting > 0 ? 1s : 5s;
    bool is_due = false;
    for (const auto& [server, entry] : pool.servers()) {
      if (elapsed(entry.host->room_asked_at, loop_.now()) < period) continue;
      entry.host->room_asked_at = loop_.now();
      is_due = true;
    }
    if (is_due) ask(pool);
  }
}

void RoomWatch::ask(const ManagedPool& pool) {
  Lender& lender = lenders_[0];
  auto done = loop_.callback([this, route = pool.route()](const QueryResult& answer) {
    on_answer(*route, answer ? answer->replies : "");
  });
  lender.worker().loop().post([&lender, route = pool.route(), done = std::move(done)]() mutable {
    observe(lender, std::move(route), kRoomSql, true, std::move(done));
  });
}

// A host that does not say is taken to have no other clients, or its pools could never grow.
void RoomWatch::on_answer(const Route& route, std::string_view replies) {
  const auto pool = pools_.find(route.id);
  if (pool == pools_.end()) return;
  const auto [pid, max_connections, for_superusers, for_roles, connections] = numbers_in(replies);
  const auto& servers = pool->second.servers();
  const auto asked = std::ranges::find(servers, static_cast<std::uint32_t>(pid), [](auto& each) {
    return Reader(each.second.server->identity.cancel_key).u32();
  });
  if (asked == servers.end() || max_connections == 0) {
    for (const auto& [id, entry] : servers)
      entry.host->room = entry.host->room.value_or(ConnectionRoom{});
    return;
  }
  Host& host = *asked->second.host;
  host.max_connections = max_connections;
  const int ours = host.budget.used - host.dials;
  host.room = {max_connections, for_superusers + for_roles, std::max(connections - ours, 0)};
}

}  // namespace cistern
