#include "insights/collect/client_directory.h"

#include <algorithm>
#include <utility>

namespace cistern::insights {
namespace {

constexpr std::chrono::seconds kHostsRememberedFor{60};
constexpr std::chrono::seconds kLinksTrustedFor{3};
constexpr std::chrono::milliseconds kLongestWaitForLinks{100};

std::string pool_of(const Rows& rows, int row) {
  return rows.text(row, "user") + '@' + rows.text(row, "database");
}

}  // namespace

std::string client_host(const Rows& clients, int row) {
  return clients.raw(row, "addr") == "unix" ? "[local]" : clients.text(row, "addr");
}

void PoolerLinks::update(Instant now, const Rows& server_rows, const Rows& client_rows,
                         const std::set<std::string>& session_pools) {
  asked = now;
  // A link counts only if both tables show it, as they were not read at the same instant.
  std::map<std::pair<std::string_view, std::string_view>, int> linked_clients;
  for (int i = 0; i < client_rows.size(); ++i) {
    linked_clients[{client_rows.raw(i, "ptr"), client_rows.raw(i, "link")}] = i;
    hosts[{pool_of(client_rows, i), client_rows.text(i, "application_name")}]
         [client_host(client_rows, i)] = now;
  }
  for (auto& [key, seen] : hosts) {
    std::erase_if(seen, [&](const auto& host) { return now - host.second > kHostsRememberedFor; });
  }
  std::erase_if(hosts, [](const auto& entry) { return entry.second.empty(); });

  const auto before = std::exchange(servers, {});
  for (int i = 0; i < server_rows.size(); ++i) {
    const auto client =
        linked_clients.find({server_rows.raw(i, "link"), server_rows.raw(i, "ptr")});
    const bool local = server_rows.raw(i, "local_addr") == "unix";
    const std::pair key(server_rows.integer(i, "remote_pid"),
                        local ? 0 : server_rows.integer(i, "local_port"));
    Server& server = servers[key] = {pool_of(server_rows, i)};
    if (client == linked_clients.end()) continue;
    server.client_host = client_host(client_rows, client->second);
    server.client_port = client_rows.integer(client->second, "port");
    const auto earlier = before.find(key);
    server.lasting = session_pools.contains(server.pool) && earlier != before.end() &&
                     earlier->second.client_host == server.client_host &&
                     earlier->second.client_port == server.client_port;
  }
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
  published_.wait_for(lock, kLongestWaitForLinks,
                      [&] { return std::ranges::none_of(latest_, is_due); });
  return latest_;
}

}  // namespace cistern::insights
