#pragma once

#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pooler/admin/reload_record.h"
#include "pooler/engine/survey.h"
#include "pooler/engine/views.h"
#include "pooler/routing/connection_counts.h"
#include "pooler/routing/read_counts.h"
#include "pooler/session/session.h"
#include "pooler/wire/time.h"

namespace cistern {

// A copy of all that the metrics say of the pooler, for another thread to write out.
struct MetricsSnapshot {
  struct ByTls {
    int plain = 0;
    int tls = 0;

    void add(bool with_tls) { ++(with_tls ? tls : plain); }
  };

  struct Pool {
    std::string database;
    std::string user;
    Stats stats;
    ReadCounts reads;
    ServerCounts server_logins;
    ByTls clients;
    ByTls servers;
    int waiting = 0;
    Duration longest_wait{};
    int borrowed = 0;
    int in_transaction = 0;
    int pinned = 0;
    std::array<int, kPinNames.size()> pins{};
    int max_servers = 0;  // 0 is unlimited, here and below
    bool available = false;
  };

  struct Database {
    std::string name;
    int servers = 0;
    int max_servers = 0;
    bool paused = false;
  };

  struct Host {
    std::string name;
    std::string port;
    int servers = 0;
    int max_servers = 0;
  };

  // A host that has been checked, as one [databases] entry sees it.
  struct Member {
    std::string entry;
    Host host;
    bool up = false;
    bool primary = false;
    bool active = false;
    std::uint32_t timeline = 0;  // 0 if unknown
    std::optional<Duration> lag;
  };

  // For the control thread, with Survey::kRoutes.
  static MetricsSnapshot make(const ReportSources& sources, const Survey& survey,
                              std::string_view io_backend);

  std::vector<Pool> pools;  // without the console's
  std::vector<Database> databases;
  std::vector<Host> hosts;
  std::vector<Member> members;
  std::vector<GroupsOfPool> groups;
  std::int64_t client_memory = 0;
  std::int64_t max_client_memory = 0;
  std::uint64_t dropped_for_memory = 0;
  std::size_t blocks = 0;
  ClientCounts client_counts;
  int clients = 0;
  int max_clients = 0;
  int logging_in = 0;
  int workers = 0;
  std::string_view io_backend;
  bool ready = false;
  ReloadRecords reloads;
  std::map<std::string_view, std::time_t> certificates_end;  // by side
};

}  // namespace cistern
