#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "insights/collect/activity_meter.h"
#include "insights/collect/cache_meter.h"
#include "insights/collect/connection.h"
#include "insights/collect/rate_meter.h"
#include "insights/collect/sampler.h"
#include "insights/collect/statement_meter.h"

namespace cistern::insights {

struct DatabaseProbeOptions {
  std::string dsn;
  int cpus = 0;  // 0 if unknown
  bool keep_literals = false;
};

// Samples PostgreSQL 14 or later, as a member of pg_monitor. It only reads, and leaves no state in
// its session.
class DatabaseProbe final : public Probe {
 public:
  // `clients` must outlive the probe.
  DatabaseProbe(DatabaseProbeOptions options, const ClientDirectory& clients)
      : options_(std::move(options)),
        connection_(options_.dsn, nullptr),
        activity_(clients, options_.keep_literals) {}

  Result<> take(Sample& sample) override;
  SourceStatus& publish(Status& status) const override;

 private:
  Result<> sample_server(Sample& sample);
  Result<> connect();
  Result<std::vector<Rows>> ask(const std::string& sql);
  Result<> inspect();
  Result<> add_counters(Sample& sample);
  void add_replication_lag(Sample& sample);

  DatabaseProbeOptions options_;
  Connection connection_;
  DatabaseFacts facts_;
  std::int64_t ticks_ = 0;  // since connecting
  double own_transactions_ = 0;
  std::optional<Instant> caught_up_;  // when a standby last had nothing left to replay
  RateMeter rates_;
  MinuteMean sessions_;
  ActivityMeter activity_;
  StatementMeter statements_;
  CacheMeter cache_;

  // Found by inspect().
  bool tells_lag_ = false;
  std::size_t longest_query_ = 0;
  double max_connections_ = 0;
};

}  // namespace cistern::insights
