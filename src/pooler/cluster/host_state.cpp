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
  if (!same_role) history_.clear();
  if (!same_role || !up()) {
    role_since_ = now;
    seen_promoted_ = up() && report_ && report_->standby && !report.standby;
  }
  if (!report.standby) history_.add(report.position, now);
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

Duration HostState::lag_by_history_of(const HostState& source) const {
  if (!report_) return {};
  const Time passed = source.history_.passed(report_->position);
  const Duration lag = elapsed(passed, asked_at_);
  // What it lacks was written before the checks began, so only its own clock knows when.
  if (passed == source.first_seen_) return std::max(lag, report_->replay_age.value_or(lag));
  return lag;
}

}  // namespace cistern
