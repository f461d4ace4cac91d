#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "insights/collect/connection.h"

namespace cistern::insights {

// A backend's process id, and the pooler's port on that connection, which is 0 on a Unix socket.
using BackendKey = std::pair<std::int64_t, std::int64_t>;

struct PoolerClient {
  std::string user, database, application, host;
  std::int64_t port = 0;
  bool waiting = false;
  std::optional<BackendKey> backend;
  // Only SHOW ACTIVITY tells these.
  std::string backend_host;
  std::string request_class;
  std::string statement;  // that it runs or waits to run
};

// One reading of a pooler's clients.
struct ClientList {
  std::vector<PoolerClient> clients;
  bool whole = true;  // otherwise the idle ones are left out

  // The class that most of a pool's waiting clients are in, or "".
  std::string waiting_class(const std::string& user, const std::string& database) const;

  static ClientList of_activity(const Rows& activity, bool whole);
  // From SHOW CLIENTS and SHOW SERVERS, where the pooler has no SHOW ACTIVITY.
  static ClientList of_clients(const Rows& clients, const Rows& servers);
};

// Of a row of SHOW SERVERS.
BackendKey backend_key(const Rows& servers, int row);

}  // namespace cistern::insights
