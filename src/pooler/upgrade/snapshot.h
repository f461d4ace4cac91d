#pragma once

#include <map>

#include "pooler/proxy/dial.h"
#include "pooler/proxy/hosts.h"
#include "pooler/session/startup.h"

// The outline of a hand-over: what it takes to construct each object. The object's own fields are
// packed in `state`. A `socket` is a place in the list of descriptors that are sent along.

namespace cistern {

using HostName = std::pair<std::string, std::uint16_t>;  // with the port, as configured

inline std::vector<HostName> names_in(const HostList& list) {
  std::vector<HostName> names;
  names.reserve(list.hosts.size());
  for (const auto& host : list.hosts) names.emplace_back(host->name, host->port);
  return names;
}

struct SavedHost {
  HostName name;
  std::string state;
};

struct SavedHostList {
  std::string entry;
  TargetSessionAttrs target{};
  std::vector<HostName> hosts;
  std::string group;
};

struct SavedServer {
  std::uint64_t id = 0;
  std::size_t socket = 0;
  std::string unsent;
  std::uint32_t timeline = 0;
  Endpoint endpoint;
  std::string cancel_key;
  std::shared_ptr<const Defaults> defaults;
  Replication replication = Replication::None;
  bool retired = false;
  std::string state;
};

struct SavedClient {
  std::size_t socket = 0;
  std::string unsent;
  Address peer;
  std::string user;         // as it logged in, which its pool's may not be
  std::string relayed_tls;  // the description of TLS that an earlier process keeps up
  Address relayed_local;
  bool waiting = false;
  std::optional<SavedServer> server;
  std::string state;
  bool awaits_proxy_header = false;
  std::optional<std::string> subscription;
  bool subscribing = false;  // its ReadyForQuery waits behind notifications that it has yet to read
};

struct SavedChannels {
  SavedServer server;
  std::map<std::uint64_t, std::vector<std::string>> by_client;
  std::string state;
};

struct SavedRoute {
  std::string database;
  std::string user;
  std::optional<DatabaseConfig> target;  // what its servers were opened for
  std::shared_ptr<const Defaults> defaults;
  LearntCredentials credentials;
  Stats stats;
  ServerCounts server_counts;
  std::vector<SavedServer> idle;  // the longest idle first
  std::vector<SavedClient> clients;
  std::optional<SavedChannels> channels;
};

struct SavedDatabase {
  std::string name;
  bool paused = false;
  bool disabled = false;
};

struct SavedListener {
  std::size_t socket = 0;
  bool owns_file = false;
};

struct Snapshot {
  std::uint64_t last_id = 0;
  std::uint64_t last_statement_id = 0;
  bool paused = false;
  std::map<std::string, std::string> settings;  // as SHOW CONFIG gives them
  std::size_t door = 0;
  ClientCounts client_counts;
  std::vector<SavedListener> listeners;
  std::vector<SavedHost> hosts;
  std::vector<SavedHostList> host_lists;
  std::vector<SavedDatabase> databases;
  std::vector<SavedRoute> routes;
  std::vector<SavedClient> newcomers;  // connected, but yet to begin their logins
};

struct Envelope {
  unsigned version = 0;
  std::vector<std::string> table;  // see Packer
  std::string snapshot;
};

}  // namespace cistern
