#pragma once

#include "pooler/control/supervisor.h"
#include "pooler/engine/workers.h"
#include "pooler/frontend/client_activity.h"
#include "pooler/queries/query_ledger.h"

namespace cistern {

// What the workers had to say at about one moment, for the console and the metrics. The control
// thread asks, and goes on with its own work until they have answered.
struct Survey {
  // What to ask for.
  enum Part : unsigned {
    kClients = 1,
    kServers = 2,
    kRoutes = 4,  // which looks at no client
    kActivity = 8,
    kOnlyBusy = 16,  // with that
    kQueries = 32,   // which brings the pooler's ledger up to date
  };

  struct OfRoute {
    RoutePtr route;
    Stats stats;
    ReadCounts reads;
    int borrowed = 0;  // servers, like the rest
    int in_transaction = 0;
    int pinned = 0;
    int needing_cleaning = 0;
    std::array<int, kPinNames.size()> pins{};
  };

  struct OfWorker {
    int clients = 0;
    std::size_t servers = 0;
    Loop::Counts loop;
    std::uint64_t pool_locks = 0;
    std::uint64_t shared_reads = 0;
  };

  std::vector<ConnectionInfo> clients;  // in the order of their ids, like the servers
  std::vector<ConnectionInfo> servers;
  std::vector<Activity> activity;
  QueryTable::Report queries;   // on their way to the ledger
  std::vector<OfRoute> routes;  // in the order of their names
  std::vector<OfWorker> workers;
  ClientCounts client_counts;
};

// The groups of one database and user.
struct GroupsOfPool {
  std::string database;
  std::string user;
  std::vector<GroupReport> groups;  // in the order of their names
};

// Takes surveys. It belongs to the control thread.
class Surveyor {
 public:
  Surveyor(Loop& loop, Directory& directory, Supervisor& supervisor, Workers& workers,
           QueryLedger& ledger)
      : loop_(loop),
        directory_(directory),
        supervisor_(supervisor),
        workers_(workers),
        ledger_(ledger) {}

  // Whatever `parts` is, by the time of `done` every worker has dealt with all that was posted to
  // it before.
  void take(unsigned parts, Callback<Survey> done);
  // The pools know these, so no worker is asked.
  std::vector<GroupsOfPool> report_groups() const;

 private:
  Loop& loop_;
  Directory& directory_;
  Supervisor& supervisor_;
  Workers& workers_;
  QueryLedger& ledger_;
};

}  // namespace cistern
