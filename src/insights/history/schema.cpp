#include "insights/history/schema.h"

#include <fmt/core.h>

namespace cistern::insights {
namespace {

constexpr std::int64_t kApplicationId = 0x43494E53;  // "CINS"

// Script N takes a file from version N to N + 1. Released scripts never change: add another.
constexpr std::array kMigrations = {R"sql(
  -- Statements, users, waits, metrics: all the text that frames refer to by number.
  CREATE TABLE names (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    text      TEXT NOT NULL UNIQUE,
    example   TEXT,
    last_seen INTEGER NOT NULL);
  -- The ids under which pg_stat_statements counts a statement.
  CREATE TABLE query_ids (
    name     INTEGER NOT NULL,
    query_id INTEGER NOT NULL,
    PRIMARY KEY (name, query_id)) WITHOUT ROWID;
  CREATE TABLE frames (
    level INTEGER NOT NULL,
    time  INTEGER NOT NULL,
    data  BLOB NOT NULL,
    PRIMARY KEY (level, time));
  CREATE TABLE levels (
    level        INTEGER PRIMARY KEY,
    rolled_until INTEGER NOT NULL);
)sql",
                                    R"sql(
  ALTER TABLE frames ADD COLUMN format INTEGER NOT NULL DEFAULT 1;
  CREATE INDEX query_ids_by_id ON query_ids (query_id);
  CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL);
  -- The name that goes for all spellings of a statement.
  CREATE TABLE fingerprints (fingerprint INTEGER PRIMARY KEY, name INTEGER NOT NULL);
  CREATE TABLE traffic (
    level   INTEGER NOT NULL,
    time    INTEGER NOT NULL,
    seconds INTEGER NOT NULL,
    data    BLOB NOT NULL);
  CREATE INDEX traffic_by_time ON traffic (level, time);
)sql"};

}  // namespace

Result<> prepare_schema(Sqlite& database) {
  const std::int64_t owner = database.number("PRAGMA application_id").value_or(0);
  const std::int64_t version = database.number("PRAGMA user_version").value_or(0);
  const std::int64_t tables = database.number("SELECT count(*) FROM sqlite_master").value_or(0);
  if (auto read = database.commit(); !read) return read;
  if (version < 0 || (owner != kApplicationId && (tables > 0 || version > 0))) {
    return failure("it is another program's SQLite file");
  }
  if (version > std::ssize(kMigrations)) {
    return failure(fmt::format("a newer release wrote it (format {}; this one reads up to {})",
                               version, kMigrations.size()));
  }
  // SQLite would otherwise keep the log at the size of its largest transaction.
  database.run_script("PRAGMA journal_size_limit = 8388608");
  // With a write-ahead log a commit survives a kill without waiting for the disk.
  database.run_script("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE");
  for (std::size_t step = version; step < kMigrations.size(); ++step) {
    database.run_script(kMigrations[step]);
  }
  database.run_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                  kApplicationId, kMigrations.size()));
  return database.commit();
}

std::int64_t rolled_until(Sqlite& database, std::int64_t level) {
  if (level == kLevels[0]) return INT64_MAX;
  return database.number("SELECT rolled_until FROM levels WHERE level = ?", level).value_or(0);
}

void visit_frames(Sqlite& database, std::int64_t level, std::int64_t from, std::int64_t to,
                  LoadDetail detail, const std::function<void(std::int64_t, const Frame&)>& visit) {
  auto rows = database.query(
      "SELECT time, data, format FROM frames WHERE level = ? AND time >= ? AND time < ? "
      "ORDER BY time",
      level, from, to);
  for (Frame frame; rows.next();) {
    if (decode_frame(rows.bytes(1), rows.integer(2), detail, frame)) visit(rows.integer(0), frame);
  }
}

}  // namespace cistern::insights
