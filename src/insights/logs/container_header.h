#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "insights/logs/event.h"
#include "insights/logs/timestamp.h"

namespace cistern::insights {

// What `kubectl logs` puts before a line of any format, under --prefix and --timestamps:
// "[pod/db-1/postgres] 2026-03-02T10:00:00.123456789Z ". `docker logs -t` writes the same time.
class ContainerHeader {
 public:
  // Takes the header, if `line` has one.
  static std::optional<ContainerHeader> take_from(std::string_view& line, TimestampReader& clock) {
    if (line.size() < 11 || (line[10] != 'T' && line[0] != '[')) return std::nullopt;
    return parse(line, clock);
  }

  // Gives the line's event a time if it has none, and keeps the processes of pods apart.
  void apply(Event& event) const;

 private:
  static std::optional<ContainerHeader> parse(std::string_view& line, TimestampReader& clock);

  std::uint64_t pod_ = 0;  // a hash of its name
  std::optional<Timestamp> time_;
};

}  // namespace cistern::insights
