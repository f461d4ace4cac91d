#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>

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
  explicit DatabaseProbe(DatabaseProbeOptions options)
      : options_(std::move(options)), connection_(options_.dsn, nullptr) {}

  Result<> take(Sample& sample) override;
  void publish(Status& status) const override { status.database_facts = facts_; }

 private:
  Result<std::vector<Rows>> ask(const std::string& sql);
  Result<> inspect();
  void add_sessions(const Rows& rows, Sample& sample);
  std::string statement_name(std::string_view sql, std::int64_t query_id);
  void add_counters(const Rows& rows, Sample& sample);
  void add_statement_work(Sample& sample);
  void add_cache_counters(Sample& sample);

  DatabaseProbeOptions options_;
  Connection connection_;
  DatabaseFacts facts_;
  std::int64_t ticks_ = 0;  // since connecting
  RateMeter rates_;

  // Found by inspect(). The schemas are quoted, and empty where the extension is not installed.
  StatementMeter::Extension extension_;
  std::string cache_schema_;
  std::size_t longest_query_ = 0;
  double max_connections_ = 0;

  StatementMeter statements_;
  absl::flat_hash_map<std::int64_t, std::string> cut_statements_;
};

}  // namespace cistern::insights
