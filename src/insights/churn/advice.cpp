#include "insights/churn/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "insights/churn/tracker.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kManySessions = 200;
constexpr std::int64_t kDefaultPoolSize = 20;
constexpr std::int64_t kSmallestPool = 2;
constexpr double kLongSessionBusyShare = 0.1;

Verdict judge(const Report& report) {
  if (report.source == Source::Pooler) return Verdict::AlreadyPooled;
  if (report.refused_for_room > 0) return Verdict::UsePooler;
  const bool mostly_short = !report.lengths || report.lengths->short_share >= 0.5;
  const bool enough = report.totals[Connections] >= kFewestToJudge;
  const double rate = enough ? report.busiest.connections_per_second : 0;
  if (rate >= kHeavyChurn && mostly_short) return Verdict::UsePooler;
  const bool crowded = report.peak_concurrency && report.peak_concurrency->count >= kManySessions;
  if (rate >= kNoticeableChurn || crowded) return Verdict::ConsiderPooler;
  return report.timed() ? Verdict::NoPoolerNeeded : Verdict::Unknown;
}

std::string_view headline_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::UsePooler: return "A connection pooler would help";
    case Verdict::ConsiderPooler: return "A connection pooler may help";
    case Verdict::NoPoolerNeeded: return "This log shows no need for a pooler";
    case Verdict::AlreadyPooled: return "A pooler already takes these connections";
    case Verdict::Unknown: break;
  }
  return "Without times in the log, there is no verdict";
}

std::string rate_reason(const Report& report) {
  const BusiestStretch& busiest = report.busiest;
  std::string reason = fmt::format(
      "{} new connections a second {} ({}).", number_text(busiest.connections_per_second),
      busiest.seconds < 60 ? fmt::format("over the log's {} s", busiest.seconds)
                           : "in the busiest minute",
      clock_text(busiest.start, report.offset));
  if (report.source == Source::Pooler) return reason;
  if (report.totals[Connections] < kFewestToJudge) {
    return reason + fmt::format(" Fewer than {} in all are too few to call churn.", kFewestToJudge);
  }
  return reason + fmt::format(" Churn starts to matter at {} a second, and is heavy from {}.",
                              kNoticeableChurn, kHeavyChurn);
}

std::vector<std::string> reasons_for(const Report& report, Verdict verdict) {
  std::vector<std::string> reasons;
  if (report.refused_for_room > 0) {
    reasons.push_back(fmt::format("{} failed because there were too many connections.",
                                  count_text(report.refused_for_room, "login")));
  }
  if (report.timed()) reasons.push_back(rate_reason(report));
  if (report.source == Source::Pooler) {
    reasons.push_back(fmt::format("The pooler opened {} for {}.",
                                  count_text(report.server_connections, "server connection"),
                                  count_text(report.totals[Connections], "client connection")));
  }
  if (report.lengths) {
    reasons.push_back(fmt::format("{} of sessions ended within 10 s, and half within {}.",
                                  percent_text(report.lengths->short_share),
                                  duration_text(report.lengths->p50)));
  }
  if (report.median_setup_ms) {
    reasons.push_back(fmt::format("A typical connection took {} to set up.",
                                  duration_text(*report.median_setup_ms)));
  }
  if (report.peak_concurrency && report.peak_concurrency->count >= kManySessions) {
    reasons.push_back(fmt::format("Up to {} sessions were open at once.",
                                  count_text(report.peak_concurrency->count)));
  }
  const std::vector<Group>& users = report.groups[User];
  if (verdict <= Verdict::ConsiderPooler && users.size() > 1 && users[0].connections > 0) {
    reasons.push_back(fmt::format("User \"{}\" opened {} of the connections.",
                                  printable(users[0].name),
                                  percent_text(static_cast<double>(users[0].connections) /
                                               static_cast<double>(report.totals[Connections]))));
  }
  return reasons;
}

void size_pool(const Report& report, Advice& advice) {
  if (!report.lengths || !report.timed()) {
    advice.pool_size = kDefaultPoolSize;
    advice.method =
        "The log does not say when and how long sessions were open, so this is only "
        "the usual default. Turn on log_disconnections for a size that fits.";
    return;
  }
  const double busy = report.busiest.short_sessions_open;
  const double peak =
      report.peak_concurrency ? static_cast<double>(report.peak_concurrency->count) : 0;
  const double others = std::max(0.0, peak - busy);
  double size = std::ceil(busy + 2 * std::sqrt(busy) + kLongSessionBusyShare * others);
  if (peak > 0) size = std::min(size, peak);
  advice.pool_size = std::max(static_cast<std::int64_t>(size), kSmallestPool);
  advice.method = fmt::format(
      "At the busiest time, {} short sessions were open on average (their summed length over the "
      "time, by Little's law). The pool is that, plus twice its square root for chance peaks, plus "
      "a tenth of the other {} open at the peak; never above that peak or below {}.",
      number_text(busy), count_text(std::llround(others), "session"), kSmallestPool);
}

std::string configuration_for(const Report& report, std::int64_t pool_size) {
  const std::int64_t peak = report.peak_concurrency ? report.peak_concurrency->count : 0;
  const std::int64_t clients = std::max<std::int64_t>(1000, (4 * peak + 999) / 1000 * 1000);
  return fmt::format(
      "[databases]\n* = host=127.0.0.1 port=5432\n\n"
      "[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = 6432\n"
      "auth_type = scram-sha-256\nauth_file = userlist.txt\npool_mode = transaction\n"
      "default_pool_size = {0}\nmax_db_connections = {0}\nmax_client_conn = {1}\n",
      pool_size, clients);
}

}  // namespace

Advice advise(const Report& report) {
  Advice advice{.verdict = judge(report)};
  advice.headline = headline_of(advice.verdict);
  advice.reasons = reasons_for(report, advice.verdict);
  advice.limits =
      "A log shows how long a session was connected, not how long it was in a "
      "transaction. Sessions that span the whole log are not seen.";
  if (advice.verdict == Verdict::AlreadyPooled || advice.verdict == Verdict::Unknown) return advice;
  size_pool(report, advice);
  advice.configuration = configuration_for(report, *advice.pool_size);
  advice.limits +=
      " Short sessions are taken as always busy, so the size errs high for them; for "
      "long ones it is a guess. Start here, then watch for waiting clients.";
  return advice;
}

}  // namespace cistern::insights
