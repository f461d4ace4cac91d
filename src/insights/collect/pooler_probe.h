#pragma once

#include <optional>
#include <set>
#include <string>

#include "insights/collect/client_directory.h"
#include "insights/collect/connection.h"
#include "insights/collect/pool_limits.h"
#include "insights/collect/query_meter.h"
#include "insights/collect/rate_meter.h"
#include "insights/collect/sampler.h"

namespace cistern::insights {

struct PoolerProbeOptions {
  std::string dsn;
  std::string label;
  std::size_t index = 0;  // among the server's poolers
  bool alone = true;      // otherwise its pools are named with its label
};

// Samples the console of Cistern or PgBouncer, as one of its stats_users.
class PoolerProbe final : public Probe {
 public:
  // `clients` must outlive the probe.
  PoolerProbe(PoolerProbeOptions options, ClientDirectory& clients)
      : options_(std::move(options)), connection_(options_.dsn, "pgbouncer"), clients_(clients) {
    clients_.expect(options_.label);
  }

  Result<> take(Sample& sample) override;
  SourceStatus& publish(Status& status) const override;

 private:
  Result<> sample_console(Sample& sample);
  Result<> connect();
  Result<Rows> show(const std::string& what);
  std::optional<Rows> show_if_known(const std::string& what);
  Result<> read_pins();
  void read_pools(const Rows& rows);
  void read_dbnames(const Rows& databases);
  std::optional<ClientList> read_clients(std::int64_t time);
  std::optional<PoolLimits> read_limits(const Rows& databases);
  void add_pools(Sample& sample) const;
  void add_waiting_clients(const std::optional<ClientList>& list, Sample& sample) const;
  void add_full_pools(const Rows& databases, const std::optional<ClientList>& list, Sample& sample);
  void add_traffic(const Rows& rows, Sample& sample);
  void add_queries(Sample& sample);

  PoolerProbeOptions options_;
  Connection connection_;
  ClientDirectory& clients_;
  PoolerLinks links_;
  PoolerFacts facts_;
  std::set<std::string> unknown_;  // the commands that this pooler has refused
  RateMeter rates_;
  QueryMeter queries_;
  RouteMeter routes_;
};

}  // namespace cistern::insights
