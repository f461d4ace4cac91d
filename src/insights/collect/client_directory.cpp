#include "insights/collect/client_directory.h"

#include <algorithm>
#include <utility>

#include "common/sql_shape.h"

namespace cistern::insights {
namespace {

constexpr std::chrono::seconds kHostsRememberedFor{60};
constexpr std::chrono::seconds kLinksTrustedFor{3};
constexpr std::chrono::milliseconds kLongestWaitForLinks{100};
constexpr std::chrono::seconds kLongestWaitForFirstLinks{2};

}  // namespace

void PoolerLinks::update(Instant now, const Rows& server_rows, const ClientList& list,
                         const std::set<std::string>& session_pools) {
  asked = now;
  update_servers(server_rows, list, session_pools);
  update_hosts(list);
  update_senders(list);
}

std::string PoolerLinks::pool_of(const PoolerClient& client) const {
  const auto server = client.backend ? servers.find(*client.backend) : servers.end();
  return server != servers.end() ? server->second.pool : client.user + '@' + client.database;
}

void PoolerLinks::update_servers(const Rows& server_rows, const ClientList& list,
                                 const std::set<std::string>& session_pools) {
  auto before = std::exchange(servers, {});
  for (int i = 0; i < server_rows.size(); ++i) {
    const BackendKey key = backend_key(server_rows, i);
    servers[key] = {.pool = server_rows.text(i, "user") + '@' + server_rows.text(i, "database"),
                    .host = before[key].host};
  }
  for (const PoolerClient& client : list.clients) {
    if (!client.backend || !servers.contains(*client.backend)) continue;
    Server& server = servers[*client.backend];
    const Server& earlier = before[*client.backend];
    server.client_host = client.host;
    server.client_port = client.port;
    server.host = client.backend_host;
    server.lasting = session_pools.contains(server.pool) && earlier.client_host == client.host &&
                     earlier.client_port == client.port;
  }
}

void PoolerLinks::update_hosts(const ClientList& list) {
  if (!list.whole) return hosts.clear();
  for (const PoolerClient& client : list.clients) {
    hosts[{pool_of(client), client.application}][client.host] = asked;
  }
  for (auto& [key, seen] : hosts) {
    std::erase_if(seen,
                  [&](const auto& host) { return asked - host.second > kHostsRememberedFor; });
  }
  std::erase_if(hosts, [](const auto& entry) { return entry.second.empty(); });
}

void PoolerLinks::update_senders(const ClientList& list) {
  for (const PoolerClient& client : list.clients) {
    if (client.waiting || client.statement.empty()) continue;
    for (const std::uint64_t fingerprint : {fingerprint_sql(client.statement), std::uint64_t{0}}) {
      Senders& known = senders[{pool_of(client), client.application, fingerprint}];
      if (known.seen != asked) known = {asked};
      known.hosts.push_back(client.host);
    }
  }
  std::erase_if(senders,
                [&](const auto& entry) { return asked - entry.second.seen > kHostsRememberedFor; });
}

std::optional<std::string> host_behind(const LinksByPooler& poolers,
                                       const BackendConnection& backend) {
  for (const auto& [name, links] : poolers) {
    const auto found = links->servers.find({backend.pid, backend.port});
    if (found == links->servers.end()) continue;
    const PoolerLinks::Server& server = found->second;
    // A transaction that was open before the console was asked, and still is, has one client.
    if (backend.unchanged_since && *backend.unchanged_since <= links->asked &&
        !server.client_host.empty()) {
      return server.client_host;
    }
    if (Instant::clock::now() - links->asked >= kLinksTrustedFor) return "";
    if (server.lasting) return server.client_host;
    const auto hosts = links->hosts.find({server.pool, backend.application});
    const bool only_one = hosts != links->hosts.end() && hosts->second.size() == 1;
    return only_one ? hosts->second.begin()->first : "";
  }
  return std::nullopt;
}

std::string likely_host(const LinksByPooler& poolers, const BackendConnection& backend,
                        const std::string& statement, std::size_t draw) {
  for (const auto& [name, links] : poolers) {
    const auto server = links->servers.find({backend.pid, backend.port});
    if (server == links->servers.end()) continue;
    if (Instant::clock::now() - links->asked >= kLinksTrustedFor) return "";
    // The server cuts a long statement, which then has another fingerprint.
    const auto found =
        links->senders.find({server->second.pool, backend.application,
                             statement.ends_with("…") ? 0 : fingerprint_sql(statement)});
    if (found != links->senders.end()) {
      return found->second.hosts[draw % found->second.hosts.size()];
    }
  }
  return "";
}

std::set<std::string> names_of_host(const LinksByPooler& poolers,
                                    const BackendConnection& backend) {
  std::set<std::string> names;
  for (const auto& [name, links] : poolers) {
    const auto server = links->servers.find({backend.pid, backend.port});
    if (server != links->servers.end() && !server->second.host.empty()) {
      names.insert(server->second.host);
    }
  }
  return names;
}

void ClientDirectory::expect(const std::string& pooler) {
  const std::scoped_lock guard(mutex_);
  untried_.insert(pooler);
  untried_until_ = Instant::clock::now() + kLongestWaitForFirstLinks;
}

void ClientDirectory::tried(const std::string& pooler) {
  const std::scoped_lock guard(mutex_);
  if (untried_.erase(pooler) > 0) published_.notify_all();
}

void ClientDirectory::publish(const std::string& pooler, const PoolerLinks& links) {
  auto copy = std::make_shared<const PoolerLinks>(links);
  const std::scoped_lock guard(mutex_);
  latest_[pooler] = std::move(copy);
  published_.notify_all();
}

LinksByPooler ClientDirectory::await(std::int64_t second) const {
  // A pooler that was not read a second ago either is down, or has no clients.
  const auto is_due = [&](const auto& entry) { return entry.second->sampled == second - 1; };
  std::unique_lock lock(mutex_);
  published_.wait_until(lock, untried_until_, [&] { return untried_.empty(); });
  published_.wait_for(lock, kLongestWaitForLinks,
                      [&] { return std::ranges::none_of(latest_, is_due); });
  return latest_;
}

}  // namespace cistern::insights
