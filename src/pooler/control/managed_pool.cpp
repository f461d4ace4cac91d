#include "pooler/control/managed_pool.h"

#include <algorithm>

namespace cistern {

void ManagedPool::configure(const Config& config, const Hosts& hosts, bool paused) {
  Account& account = *route_->database;
  database_ = config.find_database(account.name);
  hosts_ = database_ ? hosts.list_for(account.name) : nullptr;
  if (!route_->standby.empty()) {
    hosts_ = hosts_ && !route_->home.expired() ? hosts_->standbys : nullptr;
    hosts_ ? void(database_->target_session_attrs = TargetSessionAttrs::Standby)
           : database_.reset();
  }
  const bool was_sized = settings_.auto_size;
  settings_ =
      resolve_pool_settings(config, database_.value_or(DatabaseConfig{}), route_->user->name);
  if (!settings_.auto_size) {
    resize(settings_.pool_size, WaitQueue::kUnlimited);
  } else if (!was_sized) {
    const int size = std::max({*route_->found_size, settings_.pool_size, settings_.min_pool_size});
    resize(size, size);
  }
  mark_hosts();
  account.servers->cap = settings_.max_db_connections;
  route_->user->servers->cap = settings_.max_user_connections;
  paused_ = paused || *account.paused || !database_;
  const Settings& settings = config.settings;
  pool().set_rules({.paused = paused_,
                    .round_robin = settings.server_round_robin,
                    .reserves = settings_.pool_mode != PoolMode::Session,
                    .check_delay = settings.server_check_query.empty()
                                       ? Duration::max()
                                       : settings.server_check_delay});
}

void ManagedPool::resize(int open, int lent, int expected) {
  expected_ = expected;
  quota_.cap = open;
  pool().set_limit(lent);
}

void ManagedPool::mark_hosts() const {
  if (!hosts_ || !settings_.auto_size) return;
  for (const auto& host : hosts_->hosts) host->has_sized_pool = true;
}

bool ManagedPool::may_use(std::size_t host) const {
  return hosts_->group.fitness(host) == HostGroup::Fitness::Fit &&
         (route_->standby.empty() || hosts_->hosts[host]->text() == route_->standby);
}

bool ManagedPool::balances() const {
  return hosts_ && hosts_->group.wants_readers() &&
         settings_.load_balance_hosts == LoadBalanceHosts::RoundRobin;
}

Permit::Quotas ManagedPool::quotas(Host* host) {
  return {&quota_, &*route_->database->servers, &*route_->user->servers,
          host != nullptr ? &host->budget : nullptr};
}

int ManagedPool::minimum() const {
  if (!database_ || vacated_) return 0;
  const bool is_in_use = route_->clients > 0 || database_->user == route_->user->name;
  const int in_use = std::max(settings_.min_pool_size, route_->wants_successor ? 1 : 0);
  const int least = std::max(is_in_use ? in_use : 0, servers_.empty() ? 0 : expected_);
  return quota_.cap > 0 ? std::min(least, quota_.cap) : least;
}

Server& ManagedPool::own(std::unique_ptr<Server> server, std::shared_ptr<Host> host,
                         std::uint32_t timeline, Permit permit) {
  CHECK(server->route == route_ && permit.counts_in(quota_));
  Server& owned = *server;
  if (balances()) owned.host_load = &host->busy;
  owned.count_as_busy(1);
  if (!route_->is_outdated(owned.identity.connected_at)) route_->wants_successor = false;
  host->has_worked = route_->proven = route_->has_servers = true;
  const bool is_new =
      servers_
          .emplace(owned.id, Entry{std::move(server), std::move(host), timeline, std::move(permit)})
          .second;
  CHECK(is_new);
  return owned;
}

std::unique_ptr<Server> ManagedPool::disown(std::uint64_t id) {
  auto node = servers_.extract(id);
  CHECK(node);
  route_->has_servers = !servers_.empty();
  Entry& entry = node.mapped();
  if (!entry.closing) entry.server->count_as_busy(-1);
  return std::move(entry.server);
}

int ManagedPool::count_under(const Quota& quota) const {
  return static_cast<int>(std::ranges::count_if(servers_, [&](const auto& each) {
    return !each.second.closing && each.second.permit.counts_in(quota);
  }));
}

std::vector<IdleServer> ManagedPool::idle_servers(const Quota* quota) const {
  std::vector<IdleServer> idle;
  if (servers_.empty()) return idle;
  pool().remove_idle([&](const PooledServer& server) {
    const Entry& entry = servers_.at(server.id);
    if (quota == nullptr || entry.permit.counts_in(*quota)) {
      idle.push_back({server.id, hosts_ ? hosts_->index_of(*entry.host) : std::nullopt,
                      entry.server->identity.connected_at, server.idle_since});
    }
    return false;
  });
  return idle;
}

std::vector<const PooledServer*> ManagedPool::unused_servers(Time now) const {
  constexpr auto kLong = std::chrono::milliseconds(500);
  std::vector<const PooledServer*> unused;
  for (const auto& [id, entry] : servers_) {
    if (elapsed(entry.server->unused_since.load(std::memory_order_relaxed), now) >= kLong)
      unused.push_back(entry.server.get());
  }
  return unused;
}

bool ManagedPool::is_disused(const Config& config, bool dialling, Time retry_at, Time now) {
  if (route_->clients > 0 || dialling || !servers_.empty() || minimum() > 0) {
    active_at_ = now;
    return false;
  }
  if (!database_ || now >= expiry(active_at_, config.settings.pool_idle_timeout)) return true;
  if (config.databases.contains(route_->database->name)) return false;
  // Anyone can name a database that does not exist, so such a pool must not linger.
  return route_->proven ? now >= expiry(active_at_, config.settings.autodb_idle_timeout)
                        : now >= std::max(retry_at, active_at_ + std::chrono::seconds(1));
}

}  // namespace cistern
