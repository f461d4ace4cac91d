#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pooler/cluster/wal_history.h"

namespace cistern {

// A host's answer to a check.
struct HostReport {
  bool standby = false;
  bool read_only = false;  // by its configuration, whatever its role

  // The rest is empty for a host that does not show its WAL.
  std::int64_t system = 0;  // the same on a primary and all its copies
  std::uint32_t timeline = 0;
  std::uint64_t position = 0;             // flushed by a primary, replayed by a standby
  std::optional<std::uint64_t> received;  // by a standby that is streaming
  std::optional<Duration> replay_age;     // of the last transaction that a standby replayed
  // Otherwise `timeline` is from a standby's control file, which may be minutes behind.
  bool timeline_is_live = false;
  bool replay_paused = false;
  std::uint64_t xmax = 0;  // one more than the highest id of a finished transaction

  // Changes when it reloads its configuration, and may with a new connection. 0 if not known.
  std::uint64_t configuration = 0;
};

// Why a login or a check failed.
enum class Fault : std::uint8_t {
  Unreachable,  // no answer at all
  Restarting,   // it is starting, stopping or changing its role
  Rejected,     // it will refuse the same login again
  Other,
};

// What the checks of one host have shown.
class HostState {
 public:
  enum class Status : std::uint8_t {
    Unknown,
    Up,
    Down,
    Lost,  // unreachable for so long that its connections are given up
  };

  // All that it knows, which a live upgrade carries.
  struct Memory {
    Status status = Status::Unknown;
    Fault fault = Fault::Other;
    std::optional<HostReport> report;
    std::string last_error;
    WalHistory history;  // of what a primary has flushed, or a standby has received
    Time first_seen = kNever;
    Time asked_at;
    Time role_since;
    Time streamed_at = kNever;
    Time unreachable_since = kNever;
    bool seen_promoted = false;
    std::uint32_t highest_timeline = 0;
    WalHistory xmax_history;  // a primary's
    // A standby seems to have replayed every whole record before this position.
    std::uint64_t whole_records_end = 0;
  };
  const Memory& memory() const { return memory_; }
  void restore(Memory memory) { memory_ = std::move(memory); }

  // `asked` is when the check began.
  void observe(const HostReport& report, Time asked, Time now);
  // The host is lost once it has been unreachable for `patience`; 0 means never.
  void fail(Fault fault, std::string error, Time now, Duration patience);
  // There are new credentials to try.
  void forget_rejection();

  Status status() const { return memory_.status; }
  bool up() const { return memory_.status == Status::Up; }
  bool rejects_checks() const {
    return memory_.status == Status::Down && memory_.fault == Fault::Rejected;
  }
  // The last report and the last error, however old.
  const std::optional<HostReport>& report() const { return memory_.report; }
  const std::string& last_error() const { return memory_.last_error; }
  // Above its report's when its name or address has gone back to an old writer.
  std::uint32_t highest_timeline() const { return memory_.highest_timeline; }

  Time asked_at() const { return memory_.asked_at; }
  // Since when it has been up in its present role.
  Time role_since() const { return memory_.role_since; }
  // Whether it took that role by a promotion between one check and the next.
  bool seen_promoted() const { return memory_.seen_promoted; }

  // How far behind this standby was at its last check; nothing if that cannot be told. `primary`
  // is the last known one of its cluster, or null.
  std::optional<Duration> lag_behind(const HostState* primary) const;

  // Positions tell whether this standby follows a host on a later timeline than it shows: two
  // timelines hardly ever end on the same byte, and no standby is ever ahead of its source.
  bool is_in_step_with(const HostState& leader) const;
  bool has_diverged_from(const HostState& leader) const;

 private:
  void note_stalled_replay(const HostReport& report);
  Duration lag_by_history_of(const HostState& source) const;

  Memory memory_;
};

}  // namespace cistern
