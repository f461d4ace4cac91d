#include "insights/collect/log_probe.h"

namespace cistern::insights {

LogProbe::LogProbe(const std::string& path, std::optional<PrefixPattern> prefix)
    : prefix_(std::move(prefix)),
      follower_(path, prefix_ ? &*prefix_ : nullptr, [this](const Event& event) {
        if (event.source == Source::Postgres) tracker_.add(event);
      }) {}

Result<> LogProbe::take(Sample& sample) {
  if (auto polled = follower_.poll(); !polled) return polled;
  rates_.measure(sample, metric::kFailedLogins, static_cast<double>(failed_logins_));
  return {};
}

void LogProbe::publish(Status& status) const {
  const ParseSummary summary = follower_.summary();
  status.log_problem.clear();
  if (summary.translated > 0) {
    status.log_problem =
        "Its messages are translated, so failed logins are missed. Set lc_messages = 'C'.";
  } else if (summary.lines >= 10 && summary.skipped * 2 > summary.lines) {
    status.log_problem =
        "Most of its lines cannot be read. Check that it is PostgreSQL's log, and any --prefix.";
  }
}

}  // namespace cistern::insights
