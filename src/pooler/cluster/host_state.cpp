#include "pooler/cluster/host_state.h"

#include <algorithm>

namespace cistern {

void HostState::observe(const HostReport& report, Time asked, Time now) {
  const bool same_system = report_ && report_->system == report.system;
  const bool same_role = same_system && report_->standby == report.standby &&
                         (report.standby || report_->timeline == report.timeline);
  // A standby may have been rebuilt from any writer, so its past says nothing.
  if (!same_system || report.standby) highest_timeline_ = 0;
  highest_timeline_ = std::max(highest_timeline_, report.timeline);
  if (!same_role) {
    history_.clear();
    xmax_history_.clear();
  }
  if (!same_role || report.position != report_->position) whole_records_end_ = 0;
  if (same_role) note_stalled_replay(report);
  if (!same_role || !up()) {
    role_since_ = now;
    seen_promoted_ = up() && report_ && report_->standby && !report.standby;
  }
  if (!report.standby) {
    history_.add(report.position, now);
    xmax_history_.add(report.xmax, now);
  }
  if (report.received) {
    history_.add(*report.received, now);
    streamed_at_ = asked;
  }
  first_seen_ = std::min(first_seen_, now);
  asked_at_ = asked;
  unreachable_since_ = kNever;
  report_ = report;
  status_ = Status::Up;
}

// When the stream has stopped at the end of a page, and replay has stopped short of it without
// being paused, it is waiting for the rest of a record, which a quiet primary may not flush for 15
// s.
void HostState::note_stalled_replay(const HostReport& report) {
  const bool still =
      report_ && report.position == report_->position && report.received == report_->received;
  if (still && report.received && ends_wal_page(*report.received) && !report.replay_paused) {
    whole_records_end_ = *report.received;
  }
}

void HostState::fail(Fault fault, std::string error, Time now, Duration patience) {
  fault_ = fault;
  last_error_ = std::move(error);
  unreachable_since_ = fault == Fault::Unreachable ? std::min(unreachable_since_, now) : kNever;
  const bool lost = unreachable_since_ != kNever && now >= expiry(unreachable_since_, patience);
  status_ = lost ? Status::Lost : Status::Down;
}

void HostState::forget_rejection() {
  if (rejects_checks()) status_ = Status::Unknown;
}

std::optional<Duration> HostState::lag_behind(const HostState* primary) const {
  if (!report_ || !report_->standby || report_->timeline == 0) return std::nullopt;
  if (primary != nullptr) return std::max(lag_by_history_of(*primary), lag_by_history_of(*this));
  if (report_->received) return lag_by_history_of(*this);
  // It is cut off, and nobody says how much it has missed.
  if (streamed_at_ == kNever) return report_->replay_age;
  return std::max(elapsed(streamed_at_, asked_at_), lag_by_history_of(*this));
}

bool HostState::is_in_step_with(const HostState& leader) const {
  const auto& theirs = leader.report_;
  if (!report_ || !theirs || report_->timeline_is_live) return false;
  const auto received = report_->received;
  if (!received || ends_wal_page(*received)) return false;
  // A standby's history goes back to earlier timelines, and a primary's does not.
  return theirs->standby ? received == theirs->received : leader.history_.has(*received);
}

bool HostState::has_diverged_from(const HostState& leader) const {
  const auto& theirs = leader.report_;
  if (!report_ || !theirs || theirs->standby) return false;
  if (report_->timeline_is_live && report_->timeline < theirs->timeline &&
      leader.history_.starts_before(report_->position)) {
    return true;
  }
  return history_.passed(theirs->position) <= leader.asked_at_;
}

Duration HostState::lag_by_history_of(const HostState& source) const {
  if (!report_) return {};
  // Something else may have stopped its replay just there, so it must lack no commit either.
  const Time excused = std::min(source.history_.passed(whole_records_end_),
                                source.xmax_history_.passed(report_->xmax));
  const Time passed = std::max(source.history_.passed(report_->position), excused);
  const Duration lag = elapsed(passed, asked_at_);
  // What it lacks was written before the checks began, so only its own clock knows when.
  if (passed == source.first_seen_) return std::max(lag, report_->replay_age.value_or(lag));
  return lag;
}

}  // namespace cistern
