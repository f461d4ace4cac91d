#pragma once

#include <string>

#include "insights/collect/connection.h"
#include "insights/collect/rate_meter.h"
#include "insights/collect/sampler.h"

namespace cistern::insights {

// Samples the console of Cistern or PgBouncer, as one of its stats_users.
class PoolerProbe final : public Probe {
 public:
  explicit PoolerProbe(std::string dsn) : connection_(std::move(dsn), "pgbouncer") {}

  Result<> take(Sample& sample) override;
  void publish(Status& status) const override { status.pooler_facts = facts_; }

 private:
  Result<> connect();
  Result<Rows> show(const std::string& what);
  Result<> read_pins();
  void add_pools(const Rows& rows, Sample& sample);
  void add_full_pool(const PoolState& pool, Sample& sample) const;
  void add_traffic(const Rows& rows, Sample& sample);

  Connection connection_;
  PoolerFacts facts_;
  RateMeter rates_;
};

}  // namespace cistern::insights
