#include "cache/store/health.h"

#include <algorithm>

namespace cistern::cache {
namespace {

constexpr Clock::duration kStall = std::chrono::milliseconds(100);

}  // namespace

const char* describe(Suspension reason) {
  switch (reason) {
    case Suspension::None: break;
    case Suspension::Errors: return "the disk gave repeated errors";
    case Suspension::Slow: return "the disk is slower than storage";
    case Suspension::Hung: return "the disk does not answer";
  }
  return "";
}

void Health::record(Fault fault, const FaultReport& report) {
  Record& entry = of(fault);
  ++entry.count;
  Stage expected = Stage::None;
  if (entry.stage.compare_exchange_strong(expected, Stage::Recording)) {
    entry.first = report;
    entry.stage = Stage::Waiting;
  }
  const bool io_error = fault == Fault::Read || fault == Fault::Write;
  if (!io_error || ++entry.in_a_row < kErrorsToSuspend) return;
  const Suspension before = suspension_.exchange(Suspension::Errors);
  if (before == Suspension::None) ++suspensions_;
  if (before != Suspension::Errors) record(Fault::Suspended, report);
}

void Health::suspend(Suspension reason) {
  Suspension expected = Suspension::None;
  if (suspension_.compare_exchange_strong(expected, reason)) ++suspensions_;
}

void Health::retry() {
  debt_ = Clock::duration();
  Suspension reason = suspension_;
  if (reason != Suspension::Errors) suspension_.compare_exchange_strong(reason, Suspension::None);
}

bool Health::may_wait(Clock::time_point now) {
  const uint32_t waiting = waiting_;
  const auto quiet = waiting == 0 ? Clock::duration() : now - last_answer_.load();
  if (quiet > kPatience) suspend(Suspension::Hung);
  return !suspended() && (quiet < kStall || waiting < kMostStalled);
}

void Health::begin_wait(Clock::time_point now) {
  if (waiting_ == 0) last_answer_ = now;
  ++waiting_;
}

void Health::end_wait(Clock::time_point now) {
  last_answer_ = now;
  --waiting_;
}

// One hiccup under many queries also makes a large debt, so the debt has to last as well. A race
// here loses one read's part, which does not matter.
void Health::note_excess(Clock::duration excess, Clock::time_point now) {
  const Clock::duration before = debt_;
  const Clock::duration debt = std::clamp(before + excess, Clock::duration(), kPatience);
  if (debt != before) debt_ = debt;
  if (debt == Clock::duration()) return;
  if (before == Clock::duration()) in_debt_since_ = now;
  if (debt == kPatience && now - in_debt_since_.load() >= kPatience / 2) suspend(Suspension::Slow);
}

void Health::record_success(Fault fault) {
  // Reading first keeps the cache line shared between processors.
  if (of(fault).in_a_row != 0) of(fault).in_a_row = 0;
}

std::optional<FaultReport> Health::take_report(Fault fault) {
  Record& entry = of(fault);
  if (entry.stage != Stage::Waiting) return std::nullopt;
  const FaultReport report = entry.first;
  entry.stage = Stage::Reported;
  return report;
}

void Health::resume() {
  for (Record& entry : records_) {
    entry.in_a_row = 0;
    Stage expected = Stage::Reported;
    entry.stage.compare_exchange_strong(expected, Stage::None);
  }
  debt_ = Clock::duration();
  suspension_ = Suspension::None;
}

void Health::reset_counts() {
  for (Record& entry : records_) entry.count = 0;
  suspensions_ = 0;
}

}  // namespace cistern::cache
