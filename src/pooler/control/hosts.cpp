#include "pooler/control/hosts.h"

#include <fmt/core.h>

namespace cistern {
namespace {

std::vector<const HostState*> states_of(const std::vector<std::shared_ptr<Host>>& hosts) {
  std::vector<const HostState*> states;
  states.reserve(hosts.size());
  for (const auto& host : hosts) states.push_back(&host->state);
  return states;
}

}  // namespace

std::string Host::text() const {
  return name.contains(':') ? fmt::format("[{}]:{}", name, port) : fmt::format("{}:{}", name, port);
}

HostList::HostList(std::string entry_name, TargetSessionAttrs target,
                   std::vector<std::shared_ptr<Host>> its_hosts)
    : entry(std::move(entry_name)), hosts(std::move(its_hosts)), group(target, states_of(hosts)) {}

std::optional<std::size_t> HostList::index_of(const Host& host) const {
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (hosts[i].get() == &host) return i;
  }
  return std::nullopt;
}

void Hosts::configure(const Config& config) {
  Lists lists;
  for (const auto& [name, database] : config.databases) lists[name] = list_of(database, config);
  if (config.fallback_database) lists["*"] = list_of(*config.fallback_database, config);
  lists_ = std::move(lists);
  std::erase_if(hosts_, [](const auto& entry) { return entry.second.expired(); });
}

std::shared_ptr<HostList> Hosts::list_of(const DatabaseConfig& database, const Config& config) {
  std::vector<std::shared_ptr<Host>> hosts;
  hosts.reserve(database.hosts.size());
  for (std::size_t i = 0; i < database.hosts.size(); ++i) {
    hosts.push_back(host(database.hosts[i], database.port_of(i)));
  }
  if (hosts.empty()) hosts.push_back(host(config.settings.unix_socket_dir, database.port_of(0)));

  const auto old = lists_.find(database.name);
  const bool same = old != lists_.end() && old->second->hosts == hosts &&
                    old->second->group.target() == database.target();
  auto list = same ? old->second
                   : std::make_shared<HostList>(database.name, database.target(), std::move(hosts));
  list->max_lag = resolve_pool_settings(config, database, {}).max_replica_lag;
  if (!database.reads_from_standbys()) {
    list->standbys.reset();
    return list;
  }
  if (!list->standbys)
    list->standbys =
        std::make_shared<HostList>(database.name, TargetSessionAttrs::Standby, list->hosts);
  list->standbys->is_for_reads = true;
  list->standbys->max_lag = list->max_lag;
  return list;
}

std::shared_ptr<Host> Hosts::host(const std::string& name, std::uint16_t port) {
  std::weak_ptr<Host>& known = hosts_[{name, port}];
  if (auto host = known.lock()) return host;
  auto host = std::make_shared<Host>();
  host->name = name;
  host->port = port;
  known = host;
  return host;
}

std::shared_ptr<HostList> Hosts::list_for(std::string_view database) const {
  auto found = lists_.find(database);
  if (found == lists_.end()) found = lists_.find("*");
  return found == lists_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Host>> Hosts::all() const {
  std::vector<std::shared_ptr<Host>> hosts;
  for (const auto& entry : hosts_) {
    if (auto host = entry.second.lock()) hosts.push_back(std::move(host));
  }
  return hosts;
}

}  // namespace cistern
