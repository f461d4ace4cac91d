#pragma once

#include <optional>
#include <string>

#include "insights/collect/client_directory.h"
#include "insights/collect/connection.h"
#include "insights/collect/pool_limits.h"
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
      : options_(std::move(options)), connection_(options_.dsn, "pgbouncer"), clients_(clients) {}

  Result<> take(Sample& sample) override;
  SourceStatus& publish(Status& status) const override;

 private:
  Result<> sample_console(Sample& sample);
  Result<> connect();
  Result<Rows> show(const std::string& what);
  Result<> read_pins();
  void read_pools(const Rows& rows);
  std::optional<Rows> read_clients(std::int64_t time);
  std::optional<PoolLimits> read_limits();
  void add_pools(Sample& sample) const;
  void add_waiting_clients(const std::optional<Rows>& clients, Sample& sample) const;
  void add_full_pools(Sample& sample);
  void add_traffic(const Rows& rows, Sample& sample);

  PoolerProbeOptions options_;
  Connection connection_;
  ClientDirectory& clients_;
  PoolerLinks links_;
  PoolerFacts facts_;
  RateMeter rates_;
};

}  // namespace cistern::insights
