#include "insights/history/retention.h"

#include <algorithm>

#include "insights/history/schema.h"
#include "insights/history/traffic_table.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kSecondsInDay = 24 * kHour;
constexpr std::int64_t kUsualRetention = 7 * kSecondsInDay;
constexpr std::int64_t kSecondsKeptFor = kSecondsInDay;

// Whole hours, so that every level starts at the same time.
void drop_before(Sqlite& database, std::int64_t time) {
  time -= time % kHour;
  for (const std::int64_t level : kLevels) {
    database.run("DELETE FROM frames WHERE level = ? AND time < ?", level, time);
    database.run("DELETE FROM traffic WHERE level = ? AND time < ?", level, time);
  }
  // A name's last_seen is in the last hour that used it.
  database.run("DELETE FROM query_ids WHERE name IN (SELECT id FROM names WHERE last_seen < ?)",
               time);
  database.run("DELETE FROM fingerprints WHERE name IN (SELECT id FROM names WHERE last_seen < ?)",
               time);
  database.run("DELETE FROM names WHERE last_seen < ?", time);
}

// The start of the oldest hour to keep.
std::int64_t oldest_kept(Sqlite& database, std::int64_t age, std::int64_t now) {
  const auto by_count =
      database.number("SELECT time FROM frames WHERE level = ? ORDER BY time DESC LIMIT 1 OFFSET ?",
                      kHour, (age + kHour - 1) / kHour - 1);
  return std::min(by_count.value_or(0), (now - age) / kHour * kHour);
}

}  // namespace

std::int64_t settle_retention(Sqlite& database, std::optional<std::int64_t> asked,
                              std::int64_t now) {
  const auto stored = database.number("SELECT value FROM settings WHERE name = 'retention'");
  const auto oldest = database.number("SELECT min(time) FROM frames WHERE level = 60");
  const auto newest = database.number("SELECT max(time) FROM frames WHERE level = 1");
  // Format 1 did not record its retention, but kept up to two hours more than that.
  const std::int64_t held = oldest && newest ? *newest - *oldest - 2 * kHour : 0;
  const std::int64_t own = stored.value_or(
      std::max(kUsualRetention, (held + kSecondsInDay - 1) / kSecondsInDay * kSecondsInDay));
  const std::int64_t retention = asked.value_or(own);
  if (retention < own && newest) drop_before(database, std::min(now, *newest) - retention);
  database.run("INSERT OR REPLACE INTO settings VALUES ('retention', ?)", retention);
  return retention;
}

void drop_expired(Sqlite& database, std::int64_t retention, std::int64_t now) {
  const std::int64_t first_second = oldest_kept(database, kSecondsKeptFor, now);
  database.run("DELETE FROM frames WHERE level = 1 AND time < ?", first_second);
  drop_traffic_readings(database, first_second);
  drop_before(database, oldest_kept(database, retention, now));
}

}  // namespace cistern::insights
