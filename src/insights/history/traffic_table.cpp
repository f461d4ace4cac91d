#include "insights/history/traffic_table.h"

#include <algorithm>

#include "insights/history/bytes.h"

// A row is a list of statements, each its name and a section: calls, errors, the wait, a list of
// buckets with their counts, and a list of error codes with theirs.
namespace cistern::insights {
namespace {

constexpr std::int64_t kReadingLevel = 1;
constexpr std::int64_t kSumLevel = 600;
constexpr std::int64_t kMostBytesOfReadings = 25'000'000;

std::string encode_traffic(const std::map<NameId, Traffic>& statements) {
  ByteWriter row;
  row.list(statements, [&](const auto& entry) {
    const Traffic& traffic = entry.second;
    ByteWriter out;
    for (const auto count : {traffic.calls, traffic.errors, traffic.wait_us}) out.integer(count);
    out.list(traffic.latencies, [&](const auto& bucket) {
      out.integer(bucket.first);
      out.integer(bucket.second);
    });
    out.list(traffic.error_codes, [&](const auto& code) {
      out.section(code.first);
      out.integer(code.second);
    });
    row.integer(entry.first);
    row.section(out);
  });
  return row.take();
}

// Damaged bytes count as nothing.
Traffic decode_traffic(std::string_view bytes) {
  ByteReader in(bytes);
  Traffic traffic;
  for (auto* count : {&traffic.calls, &traffic.errors, &traffic.wait_us}) *count = in.integer();
  in.each([&] {
    std::int64_t& count = traffic.latencies[in.integer()];
    count = in.integer();
  });
  in.each([&] {
    std::int64_t& count = traffic.error_codes[std::string(in.section())];
    count = in.integer();
  });
  return in.ended_well() ? traffic : Traffic{};
}

void visit_statements(std::string_view row, auto&& visit) {
  ByteReader in(row);
  in.each([&] {
    const NameId name = in.integer();
    visit(name, in.section());
  });
}

// Whether some of the period has lost its readings.
bool has_only_sums(Sqlite& database, const TimeAxis& axis) {
  const auto until = database.number("SELECT value FROM settings WHERE name = 'traffic_dropped'");
  return until && axis.from < *until;
}

void add_to_steps(const TimeAxis& axis, std::int64_t start, std::int64_t end,
                  const Traffic& traffic, TrafficHistory& history) {
  const double error_rate = static_cast<double>(traffic.errors) / static_cast<double>(end - start);
  for (std::size_t i = axis.index(std::max(start, axis.from));
       i < axis.steps() && axis.start(i) < end; ++i) {
    const std::int64_t shared = std::min(end, axis.start(i + 1)) - std::max(start, axis.start(i));
    history.steps[i].add(traffic);
    history.errors[i] += error_rate * static_cast<double>(shared);
  }
}

}  // namespace

void store_traffic(Sqlite& database, std::int64_t time, std::int64_t seconds,
                   const std::map<NameId, Traffic>& statements) {
  const auto insert = [&](std::int64_t level, std::int64_t start, std::int64_t length,
                          const std::map<NameId, Traffic>& some) {
    database.run("INSERT INTO traffic VALUES (?, ?, ?, ?)", level, start, length,
                 Sqlite::Blob{encode_traffic(some)});
  };
  insert(kReadingLevel, time - seconds, seconds, statements);

  const std::int64_t start = (time - 1) / kSumLevel * kSumLevel;
  std::map<NameId, Traffic> sums = statements;
  for (auto rows = database.query("DELETE FROM traffic WHERE level = ? AND time = ? RETURNING data",
                                  kSumLevel, start);
       rows.next();) {
    visit_statements(rows.bytes(0), [&](NameId name, std::string_view bytes) {
      sums[name].add(decode_traffic(bytes));
    });
  }
  insert(kSumLevel, start, kSumLevel, sums);
}

void drop_traffic_readings(Sqlite& database, std::int64_t time) {
  const auto newest = database.number(
      "SELECT max(time) FROM (SELECT time, sum(length(data)) OVER (ORDER BY time DESC) AS bytes"
      "  FROM traffic WHERE level = ?) WHERE time < ? OR bytes > ?",
      kReadingLevel, time, kMostBytesOfReadings);
  if (!newest) return;
  database.run("DELETE FROM traffic WHERE level = ? AND time <= ?", kReadingLevel, *newest);
  database.run("INSERT OR REPLACE INTO settings VALUES ('traffic_dropped', ?)",
               *newest + TrafficReading::kLongest);
}

std::optional<TrafficHistory> read_traffic(Sqlite& database, const TimeAxis& axis,
                                           const std::set<NameId>& statements) {
  const bool fits_sums = axis.step % kSumLevel == 0;
  TrafficHistory history{.steps = std::vector<Traffic>(axis.steps()),
                         .errors = std::vector<double>(axis.steps()),
                         .coarse = !fits_sums && has_only_sums(database, axis)};
  for (auto rows = database.query(
           "SELECT time, time + seconds, data FROM traffic "
           "WHERE level = ?1 AND time > ?2 - ?3 AND time < ?4 AND time + seconds > ?2",
           fits_sums || history.coarse ? kSumLevel : kReadingLevel, axis.from, kSumLevel, axis.to);
       rows.next();) {
    visit_statements(rows.bytes(2), [&](NameId name, std::string_view bytes) {
      if (!statements.contains(name)) return;
      const Traffic traffic = decode_traffic(bytes);
      history.total.add(traffic);
      add_to_steps(axis, rows.integer(0), rows.integer(1), traffic, history);
    });
  }
  if (history.total.calls + history.total.errors == 0) return std::nullopt;
  return history;
}

}  // namespace cistern::insights
