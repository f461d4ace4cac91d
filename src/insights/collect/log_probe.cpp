#include "insights/collect/log_probe.h"

#include "insights/collect/plan.h"

namespace cistern::insights {
namespace {

constexpr std::size_t kMostPlansASecond = 100;

}  // namespace

LogProbe::LogProbe(const std::string& path, std::optional<PrefixPattern> prefix)
    : prefix_(std::move(prefix)),
      follower_(
          path, prefix_ ? &*prefix_ : nullptr,
          [this](const Event& event) {
            if (event.source == Source::Postgres) tracker_.add(event);
          },
          [this](std::string_view message) { add_plan(message); }) {}

void LogProbe::add_plan(std::string_view message) {
  if (plans_.size() == kMostPlansASecond) return;
  if (auto run = read_plan(message)) plans_.push_back(std::move(*run));
}

Result<> LogProbe::take(Sample& sample) {
  if (auto polled = follower_.poll(); !polled) return polled;
  sample.plans = std::exchange(plans_, {});
  if (const auto rate =
          rates_.measure(sample, metric::kFailedLogins, static_cast<double>(failed_logins_))) {
    failures_.measure(sample, metric::kFailedLoginsOverMinute, *rate);
  }
  return {};
}

SourceStatus& LogProbe::publish(Status& status) const {
  const ParseSummary summary = follower_.summary();
  status.log_problem.clear();
  if (summary.translated > 0) {
    status.log_problem =
        "Its messages are translated, so failed logins are missed. Set lc_messages = 'C'.";
  } else if (summary.lines >= 10 && summary.skipped * 2 > summary.lines) {
    status.log_problem =
        "Most of its lines cannot be read. Check that it is PostgreSQL's log, and any --prefix.";
  }
  return status.log;
}

}  // namespace cistern::insights
