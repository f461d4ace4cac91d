#include "insights/history/recorder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "insights/history/schema.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kHour = 3600;
constexpr std::int64_t kSlowestSource = 10;  // seconds to wait for samples before rolling up
constexpr std::size_t kMostKnownNames = 20'000;

}  // namespace

Result<std::unique_ptr<Recorder>> Recorder::open(const std::string& path, std::int64_t retention) {
  const auto refuse = [&](std::string_view why) {
    return failure(
        fmt::format("cannot keep history in {}: {}; --history names another file", path, why));
  };
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  OwnedFile lock(descriptor < 0 ? nullptr : fdopen(descriptor, "r+"));
  if (!lock) return refuse(std::strerror(errno));
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    return refuse(errno == EWOULDBLOCK ? "another cistern-insights is using it"
                                       : std::strerror(errno));
  }
  auto database = Sqlite::open(path, true);
  if (!database) return refuse(database.error());
  if (const auto prepared = prepare_schema(*database); !prepared) return refuse(prepared.error());
  return std::unique_ptr<Recorder>(new Recorder(std::move(lock), std::move(*database), retention));
}

Result<> Recorder::record(const Sample& sample) {
  const std::scoped_lock guard(mutex_);
  const bool new_hour = std::exchange(hour_, sample.time / kHour) != sample.time / kHour;
  if (new_hour || names_.size() > kMostKnownNames) names_.clear();

  database_.run("BEGIN IMMEDIATE");
  const Frame frame = to_frame(sample);
  // Normally that is only the first level. A late sample must also join the sums already made.
  for (const std::int64_t level : kLevels) {
    if (sample.time < rolled_until(database_, level)) {
      add_to_frame(level, sample.time - sample.time % level, frame);
    }
  }
  roll_up(sample.time);
  if (new_hour) prune(sample.time);
  auto outcome = database_.commit();
  if (!outcome) names_.clear();  // their rows may have been rolled back
  return outcome;
}

Frame Recorder::to_frame(const Sample& sample) {
  Frame frame{.statements = sample.statements};
  for (const ActiveSessions& sessions : sample.sessions) {
    const NameId wait = intern(sessions.wait, sample.time).id;
    for (std::size_t i = 0; i < kPairedDimensions; ++i) {
      KnownName& name = intern(sessions.names[i], sample.time);
      frame.load[i].push_back({name.id, wait, sessions.count});
      if (static_cast<Dimension>(i) == Dimension::Sql) describe_statement(sessions, name);
    }
  }
  for (const auto& [name, value] : sample.metrics) {
    frame.metrics.emplace_back(intern(name, sample.time).id, Measure{value, value, 1});
  }
  return frame;
}

Recorder::KnownName& Recorder::intern(const std::string& text, std::int64_t now) {
  const auto [entry, added] = names_.try_emplace(text);
  if (added) {
    // Not an upsert, which would use up an id each time.
    auto id = database_.number(
        "UPDATE names SET last_seen = max(last_seen, ?) WHERE text = ? RETURNING id", now, text);
    if (!id) {
      id = database_.number("INSERT INTO names (last_seen, text) VALUES (?, ?) RETURNING id", now,
                            text);
    }
    entry->second.id = id.value_or(0);
  }
  return entry->second;
}

void Recorder::describe_statement(const ActiveSessions& sessions, KnownName& name) {
  if (sessions.query_id != 0 &&
      std::exchange(name.query_id, sessions.query_id) != sessions.query_id) {
    database_.run("INSERT OR IGNORE INTO query_ids VALUES (?, ?)", name.id, sessions.query_id);
  }
  if (!sessions.example.empty() && !std::exchange(name.has_example, true)) {
    database_.run("UPDATE names SET example = ? WHERE id = ?", sessions.example, name.id);
  }
}

void Recorder::add_to_frame(std::int64_t level, std::int64_t time, Frame frame) {
  visit_frames(database_, level, time, time + 1,
               [&](std::int64_t, const Frame& stored) { frame.append(stored); });
  frame.compact();
  database_.run("INSERT OR REPLACE INTO frames VALUES (?, ?, ?)", level, time,
                Sqlite::Blob{frame.encode()});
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
      visit_frames(database_, finer, start, from,
                   [&](std::int64_t, const Frame& frame) { sum.append(frame); });
      add_to_frame(level, start, std::move(sum));
    }
    database_.run("INSERT OR REPLACE INTO levels VALUES (?, ?)", level, until);
  }
}

void Recorder::prune(std::int64_t now) {
  // Whole hours, so that every level starts at the same time.
  const auto hour_before = [&](std::int64_t age) { return (now - age) / kHour * kHour; };
  for (const std::int64_t level : kLevels) {
    const std::int64_t age =
        level == kLevels[0] ? std::min(retention_, kSecondsKeptFor) : retention_;
    database_.run("DELETE FROM frames WHERE level = ? AND time < ?", level, hour_before(age));
  }
  // A name's last_seen is in the last hour that used it.
  const std::int64_t oldest = hour_before(retention_);
  database_.run("DELETE FROM query_ids WHERE name IN (SELECT id FROM names WHERE last_seen < ?)",
                oldest);
  database_.run("DELETE FROM names WHERE last_seen < ?", oldest);
}

}  // namespace cistern::insights
