#include "insights/collect/cache_meter.h"

#include <fmt/core.h>

namespace cistern::insights {
namespace {

constexpr std::int64_t kCurveEvery = 10;  // seconds

std::optional<double> number_or_null(const Rows& rows, int row, const char* column) {
  return rows.raw(row, column).empty() ? std::nullopt : std::optional(rows.number(row, column));
}

}  // namespace

void CacheMeter::use(std::string schema, bool has_sizing) {
  schema_ = std::move(schema);
  facts_ = {.installed = !schema_.empty(), .has_sizing = has_sizing};
  ticks_to_curve_ = 0;
}

void CacheMeter::measure(const Ask& ask, Sample& sample) {
  if (schema_.empty()) return;
  const auto results =
      ask(fmt::format("SELECT *, date_part('epoch', now() - stats_reset) AS seconds "
                      "FROM {}.cistern_cache_stats",
                      schema_));
  facts_.problem = results ? results->front().text(0, "problem") : results.error();
  if (!results) {
    schema_.clear();  // each try puts an error in the server's log, so the next waits for use()
    return;
  }
  const Rows& rows = results->front();
  facts_.size = rows.integer(0, "size");
  facts_.seconds = rows.number(0, "seconds");
  facts_.time_saved_ms = number_or_null(rows, 0, "time_saved");
  if (facts_.has_sizing && --ticks_to_curve_ <= 0) read_curve(ask);
  // A cache that is off still counts reads for its curve, but has no hit ratio.
  if (facts_.size == 0) return rates_.reset();

  const double storage_reads = rows.number(0, "storage_reads");
  rates_.measure(sample, metric::kCacheHits, rows.number(0, "tier_hits"));
  rates_.measure(sample, metric::kCacheHitTime, rows.number(0, "tier_read_time"));
  rates_.measure(sample, metric::kCacheMisses, storage_reads - rows.number(0, "os_cache_reads"));
  rates_.measure(sample, metric::kStorageReads, storage_reads);
  rates_.measure(sample, metric::kStorageReadTime, rows.number(0, "storage_read_time"));
}

void CacheMeter::read_curve(const Ask& ask) {
  ticks_to_curve_ = kCurveEvery;
  facts_.curve.clear();
  const auto results =
      ask(fmt::format("SELECT * FROM {}.cistern_cache_sizing ORDER BY size", schema_));
  if (!results) {
    facts_.has_sizing = false;
    return;
  }
  const Rows& rows = results->front();
  facts_.disk_reads = rows.integer(0, "disk_reads");
  for (int i = 0; i < rows.size(); ++i) {
    facts_.curve.push_back({rows.integer(i, "size"), rows.number(i, "hit_ratio"),
                            number_or_null(rows, i, "time_saved")});
  }
}

}  // namespace cistern::insights
