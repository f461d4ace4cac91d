#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "insights/churn/advice.h"
#include "insights/findings/rules.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kLately = 15;  // seconds

// The highest mean over a minute, or over all the samples if they are fewer. Long steps would
// dilute it, so there the sampler's own means count too.
double busiest_minute(const Overview& view, std::string_view metric, std::string_view over_minute) {
  const std::int64_t samples = std::min<std::int64_t>(view.total(metric).count, 60);
  double busiest = view.step >= 60 ? view.total(over_minute).highest : 0;
  for (std::size_t last = 0; last < view.steps(); ++last) {
    Measure stretch;
    for (std::size_t i = last + 1; i > 0 && stretch.count < samples; --i) {
      stretch.add(view.at(metric, i - 1));
    }
    if (stretch.count >= std::max(samples, kFewestSamples) && stretch.sum >= kFewestToJudge) {
      busiest = std::max(busiest, stretch.mean());
    }
  }
  return busiest;
}

Measure lately(const Evidence& evidence, std::string_view metric) {
  return stretch_until(evidence.recent, metric, evidence.recent.steps() - 1, kLately);
}

// A rate about the threshold must not flap, and one that fell need not wait out the minute.
bool has_fallen(const Evidence& evidence, std::string_view metric) {
  const Measure late = lately(evidence, metric);
  return late.count >= kFewestSamples && late.mean() < kNoticeableChurn &&
         (late.mean() < kNoticeableChurn / 2 ||
          evidence.recent.total(metric).mean() < kNoticeableChurn);
}

// Clients may have moved to a pooler, quit, or been shut out, so it says only what was seen.
Finding describe_fallen_churn(const Evidence& evidence, std::string peak) {
  Finding finding{"churn", Severity::Resolved, "Connection churn has stopped", {std::move(peak)}};
  const auto add = [&](std::string_view metric, std::string_view what) {
    if (const Measure late = lately(evidence, metric); late.count > 0) {
      finding.evidence.push_back(fmt::format("{} {} a second in the last {}",
                                             number_text(late.mean()), what,
                                             seconds_text(late.count)));
    }
  };
  add(metric::kSessions, "new sessions");
  add(metric::kPoolerTransactions, "transactions through the pooler");
  const Measure failed = lately(evidence, metric::kFailedLogins);
  const bool crowded = lately(evidence, metric::kBackends).mean() >=
                       0.95 * lately(evidence, metric::kMaxConnections).mean();
  if (failed.sum > 0 && failed.sum >= lately(evidence, metric::kSessions).sum) {
    add(metric::kFailedLogins, "failed logins");
    finding.severity = failed.mean() >= kNoticeableChurn ? Severity::Problem : Severity::Notice;
    finding.title = "New sessions have stopped, and logins are being refused";
    finding.advice = "cistern-insights churn shows who is refused, and why.";
  } else if (crowded) {
    finding.severity = Severity::Notice;
    finding.title = "New sessions have stopped, with max_connections nearly used up";
    finding.advice = "Look in the server's log for refused logins.";
  } else if (failed.count == 0) {
    finding.title = "New sessions have stopped";
    finding.advice = "Without --log, clients that are refused look like clients that have left.";
  }
  return finding;
}

void find_churn(const Evidence& evidence, Findings& findings) {
  const Overview& view = evidence.view;
  const double busiest = busiest_minute(view, metric::kSessions, metric::kSessionsOverMinute);
  if (busiest < kNoticeableChurn) return;
  std::string peak =
      fmt::format("{} new sessions a second in the busiest {}", number_text(busiest),
                  seconds_text(std::min<std::int64_t>(view.total(metric::kSessions).count, 60)));
  if (has_fallen(evidence, metric::kSessions)) {
    findings.push_back(describe_fallen_churn(evidence, std::move(peak)));
    return;
  }
  const bool heavy = busiest >= kHeavyChurn;
  const double sessions = std::max(view.total(metric::kSessions).sum, 1.0);
  findings.push_back(
      {"churn",
       heavy ? Severity::Problem : Severity::Notice,
       heavy ? "Connection churn that a pooler would remove"
             : "Connection churn that a pooler may help with",
       {std::move(peak),
        fmt::format("{} commits for each session, the login's own included",
                    number_text(view.total(metric::kCommits).sum / sessions)),
        count_text(std::llround(view.total(metric::kBackends).mean()), "connection") +
            " open on average"},
       view.total(metric::kPoolerSamples).count > 0
           ? "Each session costs a process and a login. Find the clients that go around the "
             "pooler: cistern-insights churn names them from the log."
           : "Each session costs a process and a login. Put Cistern or PgBouncer in front; "
             "cistern-insights churn sizes the pool from the log."});
}

void find_failed_logins(const Evidence& evidence, Findings& findings) {
  const double busiest =
      busiest_minute(evidence.view, metric::kFailedLogins, metric::kFailedLoginsOverMinute);
  if (busiest < kNoticeableChurn) return;
  const bool over = has_fallen(evidence, metric::kFailedLogins);
  findings.push_back(
      {"failed_logins",
       over ? Severity::Resolved : Severity::Notice,
       over ? "Logins failed repeatedly" : "Logins fail repeatedly",
       {fmt::format("{} a second in the worst minute", number_text(busiest))},
       "Each failure costs the server a process. cistern-insights churn shows who and why."});
}

}  // namespace

void find_login_trouble(const Evidence& evidence, Findings& findings) {
  find_churn(evidence, findings);
  find_failed_logins(evidence, findings);
}

}  // namespace cistern::insights
