#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "insights/collect/client_list.h"

// PostgreSQL sees only the pooler's address. The console tells which client a server connection
// has, but only for the instant at which it is asked.
namespace cistern::insights {

using Instant = std::chrono::steady_clock::time_point;

// What a pooler's console has told of its servers and clients.
struct PoolerLinks {
  struct Server {
    std::string pool;
    std::string client_host;  // empty if it had no client
    std::int64_t client_port = 0;
    bool lasting = false;  // in session mode, and with this client at the reading before too
    std::string host;      // the pooler's name for the database's, once it has told
  };
  struct Senders {
    Instant seen;
    std::vector<std::string> hosts;  // one for each client
  };

  Instant asked;
  std::map<BackendKey, Server> servers;
  // By pool and application name: the hosts that have had clients lately, and when last.
  std::map<std::pair<std::string, std::string>, std::map<std::string, Instant>> hosts;
  // By pool, application name and fingerprint: who was running it when it was last seen. The
  // fingerprint 0 stands for any statement.
  std::map<std::tuple<std::string, std::string, std::uint64_t>, Senders> senders;
  std::int64_t sampled = 0;  // the time of the sample that it belongs to

  // `session_pools` are those in session mode, each as user@database.
  void update(Instant now, const Rows& server_rows, const ClientList& list,
              const std::set<std::string>& session_pools);

 private:
  void update_servers(const Rows& server_rows, const ClientList& list,
                      const std::set<std::string>& session_pools);
  void update_hosts(const ClientList& list);
  void update_senders(const ClientList& list);
  std::string pool_of(const PoolerClient& client) const;
};

// A backend, as PostgreSQL sees its connection.
struct BackendConnection {
  std::int64_t pid = 0;
  std::int64_t port = 0;  // 0 on a Unix socket
  std::string application;
  // The latest time at which its transaction, or else its rest, can have begun.
  std::optional<Instant> unchanged_since;
};

using LinksByPooler = std::map<std::string, std::shared_ptr<const PoolerLinks>>;

// The client's host: "" if it is not known, and nothing if the connection is no pooler's. The
// backend must have been seen after the links were read.
std::optional<std::string> host_behind(const LinksByPooler& poolers,
                                       const BackendConnection& backend);

// For load that host_behind() cannot place: the host of one of the clients that were running the
// same statement, or "" if none was seen. `draw` picks it, so that hosts get their fair parts.
std::string likely_host(const LinksByPooler& poolers, const BackendConnection& backend,
                        const std::string& statement, std::size_t draw);

// What poolers call the host of this backend.
std::set<std::string> names_of_host(const LinksByPooler& poolers, const BackendConnection& backend);

// The latest links of every pooler. Any thread may call it.
class ClientDirectory {
 public:
  // The first sample of a database waits for the poolers that are expected, until each has been
  // tried. It would otherwise take their connections for those of a client.
  void expect(const std::string& pooler);
  void tried(const std::string& pooler);
  void publish(const std::string& pooler, const PoolerLinks& links);
  // Waits briefly for the poolers that have yet to be read in this second. The sooner the database
  // is asked after them, the shorter the transactions that are still with the same client.
  LinksByPooler await(std::int64_t second) const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable published_;
  LinksByPooler latest_;
  std::set<std::string> untried_;
  Instant untried_until_;
};

}  // namespace cistern::insights
