#include "pooler/cluster/host_state.h"

#include <algorithm>

namespace cistern {

void HostState::observe(const HostReport& report, Time asked, Time now) {
  const bool same_system = memory_.report && memory_.report->system == report.system;
  const bool same_role = same_system && memory_.report->standby == report.standby &&
                         (report.standby || memory_.report->timeline == report.timeline);
  // A standby may have been rebuilt from any writer, so its past says nothing.
  if (!same_system || report.standby) memory_.highest_timeline = 0;
  memory_.highest_timeline = std::max(memory_.highest_timeline, report.timeline);
  if (!same_role) {
    memory_.history.clear();
    memory_.xmax_history.clear();
  }
  if (!same_role || report.position != memory_.report->position) memory_.whole_records_end = 0;
  if (same_role) note_stalled_replay(report);
  if (!same_role || !up()) {
    memory_.role_since = now;
    memory_.seen_promoted = up() && memory_.report && memory_.report->standby && !report.standby;
  }
  if (!report.standby) {
    memory_.history.add(report.position, now);
    memory_.xmax_history.add(report.xmax, now);
  }
  if (report.received) {
    memory_.history.add(*report.received, now);
    memory_.streamed_at = asked;
  }
  memory_.first_seen = std::min(memory_.first_seen, now);
  memory_.asked_at = asked;
  memory_.unreachable_since = kNever;
  memory_.report = report;
  memory_.status = Status::Up;
}

// When the stream has stopped at the end of a page, and replay has stopped short of it without
// being paused, it is waiting for the rest of a record, which a quiet primary may not flush for 15
// s.
void HostState::note_stalled_replay(const HostReport& report) {
  const bool still = memory_.report && report.position == memory_.report->position &&
                     report.received == memory_.report->received;
  if (still && report.received && ends_wal_page(*report.received) && !report.replay_paused) {
    memory_.whole_records_end = *report.received;
  }
}

void HostState::fail(Fault fault, std::string error, Time now, Duration patience) {
  memory_.fault = fault;
  memory_.last_error = std::move(error);
  memory_.unreachable_since =
      fault == Fault::Unreachable ? std::min(memory_.unreachable_since, now) : kNever;
  const bool lost =
      memory_.unreachable_since != kNever && now >= expiry(memory_.unreachable_since, patience);
  memory_.status = lost ? Status::Lost : Status::Down;
}

void HostState::forget_rejection() {
  if (rejects_checks()) memory_.status = Status::Unknown;
}

std::optional<Duration> HostState::lag_behind(const HostState* primary) const {
  if (!memory_.report || !memory_.report->standby || memory_.report->timeline == 0)
    return std::nullopt;
  if (primary != nullptr) return std::max(lag_by_history_of(*primary), lag_by_history_of(*this));
  if (memory_.report->received) return lag_by_history_of(*this);
  // It is cut off, and nobody says how much it has missed.
  if (memory_.streamed_at == kNever) return memory_.report->replay_age;
  return std::max(elapsed(memory_.streamed_at, memory_.asked_at), lag_by_history_of(*this));
}

bool HostState::is_in_step_with(const HostState& leader) const {
  const auto& theirs = leader.memory_.report;
  if (!memory_.report || !theirs || memory_.report->timeline_is_live) return false;
  const auto received = memory_.report->received;
  if (!received || ends_wal_page(*received)) return false;
  // A standby's history goes back to earlier timelines, and a primary's does not.
  return theirs->standby ? received == theirs->received : leader.memory_.history.has(*received);
}

bool HostState::has_diverged_from(const HostState& leader) const {
  const auto& theirs = leader.memory_.report;
  if (!memory_.report || !theirs || theirs->standby) return false;
  if (memory_.report->timeline_is_live && memory_.report->timeline < theirs->timeline &&
      leader.memory_.history.starts_before(memory_.report->position)) {
    return true;
  }
  return memory_.history.passed(theirs->position) <= leader.memory_.asked_at;
}

Duration HostState::lag_by_history_of(const HostState& source) const {
  if (!memory_.report) return {};
  // Something else may have stopped its replay just there, so it must lack no commit either.
  const Time excused = std::min(source.memory_.history.passed(memory_.whole_records_end),
                                source.memory_.xmax_history.passed(memory_.report->xmax));
  const Time passed = std::max(source.memory_.history.passed(memory_.report->position), excused);
  const Duration lag = elapsed(passed, memory_.asked_at);
  // What it lacks was written before the checks began, so only its own clock knows when.
  if (passed == source.memory_.first_seen)
    return std::max(lag, memory_.report->replay_age.value_or(lag));
  return lag;
}

}  // namespace cistern
