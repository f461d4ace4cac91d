#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace cistern::insights {

struct Timestamp {
  std::int64_t ms = 0;  // since the epoch
  int offset = 0;       // seconds east of UTC on the clock that wrote it

  std::int64_t second() const { return ms / 1000; }
};

// Reads the timestamps of logs. Each `take` consumes one from the front of `text`, or leaves the
// text alone. A time without a zone is in the local zone (TZ), which also settles what an
// abbreviation means when it uses the same one.
class TimestampReader {
 public:
  // A syslog time has no year. It gets the latest that does not put it after `written`.
  explicit TimestampReader(std::int64_t written) : written_(written) {}

  // "2026-03-02 10:00:00.123 CET", "2026-03-02 10:00:00 +0530", "2026-03-02T10:00:00.123456Z"
  std::optional<Timestamp> take_calendar(std::string_view& text);
  // "1772442000.123"
  static std::optional<Timestamp> take_epoch(std::string_view& text);
  // "Mar  2 10:00:00", with an optional fraction
  std::optional<Timestamp> take_syslog(std::string_view& text);

  // The abbreviations seen that are unknown or name several zones.
  const std::set<std::string>& doubtful_zones() const { return doubtful_zones_; }

 private:
  std::optional<int> take_zone(std::string_view& text);
  int named_offset(std::string_view name);
  Timestamp from_local(std::int64_t wall_ms);

  std::int64_t written_;
  std::set<std::string> doubtful_zones_;

  // Neighbouring lines share their zone and minute, so the last answers are kept.
  std::string last_zone_;
  int last_zone_offset_ = 0;
  std::int64_t last_local_minute_ = -1;
  int last_local_offset_ = 0;
};

}  // namespace cistern::insights
