#include "cache/store/health.h"

namespace cistern::cache {

void Health::record(Fault fault, const FaultReport& report) {
  Record& entry = of(fault);
  ++entry.count;
  Stage expected = Stage::None;
  if (entry.stage.compare_exchange_strong(expected, Stage::Recording)) {
    entry.first = report;
    entry.stage = Stage::Waiting;
  }
  const bool io_error = fault == Fault::Read || fault == Fault::Write;
  if (io_error && ++entry.in_a_row >= kErrorsToSuspend && !suspended_.exchange(true)) {
    record(Fault::Suspended, report);
  }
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
  suspended_ = false;
}

void Health::reset_counts() {
  for (Record& entry : records_) entry.count = 0;
}

}  // namespace cistern::cache
