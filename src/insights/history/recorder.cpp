#include "insights/history/recorder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>

#include "insights/history/retention.h"
#include "insights/history/schema.h"
#include "insights/history/traffic_table.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kSlowestSource = 10;  // seconds to wait for samples before rolling up
constexpr std::size_t kMostKnownNames = 40'000;

// For each level. They bound the file's size, and what a filtered view has to scan.
std::size_t most_combinations(std::int64_t level) {
  return level == 1 ? SIZE_MAX : level == 60 ? 2000 : level == 600 ? 6000 : 20'000;
}

}  // namespace

Result<std::unique_ptr<Recorder>> Recorder::open(const std::string& path, const std::string& server,
                                                 std::optional<std::int64_t> retention) {
  const auto refuse = [&](std::string_view why) {
    return failure(
        fmt::format("cannot keep history in {}: {}; --history names another file", path, why));
  };
  Fd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) return refuse(std::strerror(errno));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return refuse(errno == EWOULDBLOCK ? "another cistern-insights is using it"
                                       : std::strerror(errno));
  }
  auto database = Sqlite::open(path, true);
  if (!database) return refuse(database.error());
  if (const auto prepared = prepare_schema(*database); !prepared) return refuse(prepared.error());
  database->run("BEGIN IMMEDIATE");
  database->run("INSERT OR REPLACE INTO settings VALUES ('server', ?)", server);
  const std::int64_t kept = settle_retention(*database, retention, std::time(nullptr));
  if (const auto saved = database->commit(); !saved) return refuse(saved.error());
  return std::unique_ptr<Recorder>(new Recorder(std::move(lock), std::move(*database), kept));
}

std::string recorded_server(const std::string& path) {
  auto database = Sqlite::open(path, false);
  if (!database) return {};
  auto rows = database->query("SELECT value FROM settings WHERE name = 'server'");
  return std::string(rows.next() ? rows.bytes(0) : "");
}

Result<> Recorder::record(const Sample& sample) {
  const std::scoped_lock guard(mutex_);
  const bool new_hour = std::exchange(hour_, sample.time / kHour) != sample.time / kHour;
  if (new_hour || names_.remembered() > kMostKnownNames) names_.forget();

  database_.run("BEGIN IMMEDIATE");
  const Frame frame = to_frame(sample);
  // Normally that is only the first level. A late sample must also join the sums already made.
  for (const std::int64_t level : kLevels) {
    if (sample.time < rolled_until(database_, level)) {
      add_to_frame(level, sample.time - sample.time % level, frame);
    }
  }
  add_traffic(sample);
  roll_up(sample.time);
  if (new_hour) drop_expired(database_, retention_, sample.time);
  auto outcome = database_.commit();
  if (!outcome) names_.forget();  // their rows may have been rolled back
  return outcome;
}

Frame Recorder::to_frame(const Sample& sample) {
  Frame frame{.statements = sample.statements};
  for (const ActiveSessions& sessions : sample.sessions) {
    frame.combinations.push_back(intern_sessions(sessions, sample.time));
  }
  add_metrics(sample, frame);
  for (const PlanRun& run : sample.plans) {
    frame.plans.push_back({names_.intern_statement(run.statement, run.query_id, sample.time),
                           names_.intern(run.plan, sample.time), 1, run.time_ms, sample.time,
                           sample.time});
  }
  const auto id = [&](const std::string& text) { return names_.intern(text, sample.time); };
  for (const Session& each : sample.blocking) frame.blocking.push_back(each.renamed(id));
  for (const Session& each : sample.culprits) frame.culprits.push_back(each.renamed(id));
  return frame;
}

Combination Recorder::intern_sessions(const ActiveSessions& sessions, std::int64_t now) {
  Combination combination{.count = sessions.count};
  const NameId statement = combination.names[Dimension::Sql] =
      names_.intern_statement(sessions.names[Dimension::Sql], sessions.query_id, now);
  for (std::size_t i = 1; i < kDimensions; ++i) {
    combination.names[i] = names_.intern(sessions.names[i], now);
  }
  if (!sessions.example.empty()) names_.set_example(statement, sessions.example);
  return combination;
}

void Recorder::add_metrics(const Sample& sample, Frame& frame) {
  const auto add = [&](const std::string& name, double value, std::int64_t count) {
    frame.metrics.emplace_back(names_.intern(name, sample.time), Measure{value, value, count});
  };
  // A further pooler adds to the second's figures, and not to the number of samples.
  const bool further = std::ranges::any_of(sample.metrics,
                                           [](const auto& entry) {
                                             return entry.first == metric::kPoolerSamples;
                                           }) &&
                       std::exchange(pooler_second_, sample.time) == sample.time;
  for (const auto& [name, value] : sample.metrics) {
    if (further && name == metric::kPoolerSamples) continue;
    add(name, value, further && !name.contains(':') ? 0 : 1);
    if (name == metric::kSamples) add(std::string(metric::kFilterableSamples), 1, 1);
    if (name == metric::kPoolerSamples) add(std::string(metric::kFilterablePoolerSamples), 1, 1);
  }
}

void Recorder::add_traffic(const Sample& sample) {
  std::map<NameId, Traffic> statements;
  for (const auto& [text, traffic] : sample.traffic.statements) {
    statements[names_.intern_statement(text, 0, sample.time)].add(traffic);
  }
  if (statements.empty()) return;
  store_traffic(database_, sample.time, sample.traffic.seconds, statements);
}

void Recorder::add_to_frame(std::int64_t level, std::int64_t time, Frame frame) {
  visit_frames(database_, level, time, time + 1, LoadDetail::All,
               [&](std::int64_t, const Frame& stored) { frame.append(stored); });
  if (level > 1) {
    for (StatementWork& each : frame.statements) each = {each.query_id, each.work};
  }
  frame.compact();
  frame.thin(most_combinations(level), time);
  database_.run("INSERT OR REPLACE INTO frames VALUES (?, ?, ?, ?)", level, time,
                Sqlite::Blob{encode_frame(frame)}, kFrameFormat);
}

void Recorder::roll_up(std::int64_t now) {
  for (std::size_t i = 1; i < kLevels.size(); ++i) {
    const std::int64_t level = kLevels[i], finer = kLevels[i - 1];
    const std::int64_t until = (now - kSlowestSource) / level * level;
    std::int64_t from = rolled_until(database_, level);
    if (until <= from) return;
    // Asking for the next frame skips over any time for which we were not running.
    while (const auto next = database_.number(
               "SELECT min(time) FROM frames WHERE level = ? AND time >= ? AND time < ?", finer,
               from, until)) {
      const std::int64_t start = *next - *next % level;
      from = start + level;
      Frame sum;
      visit_frames(database_, finer, start, from, LoadDetail::All,
                   [&](std::int64_t, const Frame& frame) { sum.append(frame); });
      add_to_frame(level, start, std::move(sum));
    }
    database_.run("INSERT OR REPLACE INTO levels VALUES (?, ?)", level, until);
  }
}

}  // namespace cistern::insights
