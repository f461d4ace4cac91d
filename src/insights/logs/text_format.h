#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "insights/logs/event.h"
#include "insights/logs/pooler_message.h"
#include "insights/logs/prefix.h"
#include "insights/logs/timestamp.h"

namespace cistern::insights {

// Lines of plain text: PostgreSQL's stderr and a pooler's log, bare or behind a header of syslog
// or journalctl.
//
// A statement can hold any text, so two rules keep it from being read as an event: only a line's
// first severity counts, and PostgreSQL marks every further line of a message, with a tab in
// stderr and a chunk number in syslog.
class TextFormat {
 public:
  // `prefix` is null unless the user gave one. Both arguments must outlive the reader.
  TextFormat(TimestampReader& clock, const PrefixPattern* prefix)
      : clock_(clock), prefix_(prefix) {}

  Reading read(std::string_view line, Event& event);

  // Reads what a program sent to syslog or the journal. `event` has the envelope's time and pid.
  Reading read_forwarded(std::string_view program, std::string_view payload, Event& event);

  // The format of the last line read.
  std::string_view name() const { return name_; }

 private:
  std::optional<Reading> read_syslog(std::string_view line, Event& event);
  Reading read_bare(std::string_view line, Event& event);
  std::optional<Reading> read_pooler(std::string_view line, Event& event);
  Reading read_stderr(std::string_view line, Event& event);
  bool take_chunk_number(std::string_view& payload, std::uint64_t pid);

  TimestampReader& clock_;
  const PrefixPattern* prefix_;
  PoolerMessageReader pooler_;
  std::string_view name_;
  bool logs_authorization_ = false;
  bool timed_ = false;  // whether this log's prefix has a time

  // For each pid, hashed: the chunk number that would continue its message.
  std::array<std::int64_t, 1024> next_chunk_{};
};

}  // namespace cistern::insights
